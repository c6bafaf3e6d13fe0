// A timer interrupts one thread wherever it is, also while a gate opens or closes its pages. The
// handler finds them all closed, and may unmap some of them.
// status: 0
// plain status: 9
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include "misuse.h"

enum { PAGES = 6, SIGNALS = 20000 };

static uint8_t *key, *copies[PAGES], *ordinary;
static volatile int handled;

static uint8_t *new_copy(void) {
  uint8_t *copy = mmap(NULL, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  munmap(copy + 4096, 2 * 4096); // Or the pages would lie together, and close as one.
  return memcpy(copy, key, KEY_SIZE);
}

static void set_timer(void) {
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 5 + handled % 40}, NULL);
}

static void on_timer(int number) {
  CHECK(!is_readable(key) && (!ordinary || is_readable(ordinary)));
  for (int i = 0; i < PAGES; i++)
    CHECK(!is_readable(copies[i]));
  uint8_t **old = &copies[handled++ % PAGES];
  void *place = (void *)forge(*old);
  munmap(*old, 4096);
  if (ordinary)
    munmap(ordinary, 4096);
  ordinary = mmap(place, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  *old = new_copy();
  if (handled < scaled(SIGNALS))
    set_timer();
}

int main(void) {
  key = new_key();
  for (int i = 0; i < PAGES; i++)
    copies[i] = new_copy();
  signal(SIGALRM, on_timer);
  set_timer();
  while (handled < scaled(SIGNALS)) {
    key[0]++;
    getppid();
  }
}
