// A thread that is for ever reading and writing its PKRU does not undo a change for all threads.
// backend: pkey
#include <sched.h>
#include <stdatomic.h>

#include "domains.h"

uint32_t __keymoat_enter(uint32_t (*body)(void *), void *block, uint64_t label);

static struct room room, other;
static atomic_int asked = -1;
static atomic_bool is_over;

static uint32_t nothing(void *unused) { return 0; }

static void *spin(void *unused) {
  while (!is_over) {
    __keymoat_enter(nothing, NULL, 0);
    keymoat_domain_begin(other.domain, PROT_READ);
    keymoat_domain_end(other.domain);
    const int wanted = asked;
    if (wanted >= 0) {
      CHECK(is_readable(room.bytes) == wanted);
      asked = -1;
    }
  }
  return unused;
}

int main(void) {
  room = new_room(), other = new_room();
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
  for (int round = scaled(1000); round > 0; round--) {
    CHECK(keymoat_domain_protect(room.domain, round % 2 ? PROT_READ : PROT_NONE) == 0);
    for (asked = round % 2; asked >= 0;)
      usleep(20);
  }
  is_over = 1;
  pthread_join(thread, NULL);
}
