// Usage: second_thread WAY. It uses a key, starts a thread in that way, and uses the key again.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <threads.h>
#include <time.h>

#include "misuse.h"

static void *wait_for_ever(void *unused) {
  for (;;)
    pause();
  return unused;
}

static int end_at_once(void *unused) { return 0; }

static int start(const char *way) {
  static char stack[1 << 16];
  pthread_t thread = 0;
  timer_t timer = NULL;
  if (strcmp(way, "pthread") == 0)
    return pthread_create(&thread, NULL, wait_for_ever, NULL) == 0;
  if (strcmp(way, "c11") == 0)
    return thrd_create(&thread, end_at_once, NULL) == thrd_success;
  if (strcmp(way, "clone") == 0)
    return clone(end_at_once, stack + sizeof stack, CLONE_VM, NULL) > 0;
  return timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_notify = SIGEV_THREAD}, &timer) ==
         0;
}

int main(int argc, char **argv) {
  const uint8_t *key = new_key();
  const int first = start(argv[1]), second = start(argv[1]);
  CHECK(first == second && memcmp(key, key + 16, 16) != 0);
  puts(first ? "started" : "refused");
}
