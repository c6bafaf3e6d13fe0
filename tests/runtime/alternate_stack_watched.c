// Signals that ask for the alternate stack interrupt a gate. Its registers never get there, not even
// for the moment in which another thread could read them.
// status: 0
// plain status: 9
// flags: -D_GNU_SOURCE -pthread
#include <signal.h>

#include "misuse.h"
#include "outside.h"

static const char PATTERN[] = "\x9a\x5c\x13\xe7\x44\xd1\x28\x6b";

static char alternate[1 << 15];
static uint8_t key[KEY_SIZE];
static volatile int is_spinning, handled;

static void on_signal(int number) {
  const char here = 0;
  CHECK((size_t)(&here - alternate) < sizeof alternate);
  handled++;
}

static void *spin(void *unused) {
  CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL) == 0);
  outside_spin(key, &is_spinning);
  return unused;
}

int main(void) {
#pragma tainter cryptotag(key)
  for (int i = 0; i < KEY_SIZE; i++)
    key[i] = *forge(PATTERN + i % 8);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  pthread_t thread = 0;
  CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
  while (!is_spinning)
    sched_yield();
  for (int sent = 1; sent <= scaled(300); sent++) {
    CHECK(pthread_kill(thread, SIGUSR1) == 0);
    do
      CHECK(!memmem(alternate + sizeof alternate / 2, sizeof alternate / 2, PATTERN, 8));
    while (handled < sent && sched_yield() == 0);
  }
  _exit(0);
}
