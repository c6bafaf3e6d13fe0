// Threads that lose their one CPU at any instruction never get the same block, nor a used one.
// status: 0
// plain status: 9
// backend: pkey
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

#include "misuse.h"

enum { THREADS = 4, MOST_HELD = 5, TURNS = 10000 };

static atomic_int turns;

static void give_way(int number) {
  turns++;
  sched_yield();
}

static uintptr_t *new_word(void) {
  uintptr_t *word = malloc(sizeof *word);
#pragma tainter cryptotag(word)
  return word;
}

static void *work(void *own) {
  for (int count = 1, end = scaled(TURNS); turns < end; count = count % MOST_HELD + 1) {
    for (int round = 0; round < 100; round++) {
      volatile uintptr_t *held[MOST_HELD];
      for (int i = 0; i < count; i++) {
        held[i] = new_word();
        if (*held[i])
          abort();
        *held[i] = (uintptr_t)own;
      }
      for (int i = 0; i < count; i++) {
        if (*held[i] != (uintptr_t)own)
          abort();
        free((void *)held[i]);
      }
    }
  }
  return NULL;
}

int main(void) {
  CHECK(!is_readable(new_word()));
  stay_on_this_cpu();
  pthread_t threads[THREADS];
  for (uintptr_t i = 0; i < THREADS; i++)
    CHECK(pthread_create(&threads[i], NULL, work, (void *)(i + 1)) == 0);

  sigset_t alarm;
  CHECK(!sigemptyset(&alarm) && !sigaddset(&alarm, SIGALRM));
  CHECK(pthread_sigmask(SIG_BLOCK, &alarm, NULL) == 0);
  signal(SIGALRM, give_way);
  const struct timeval often = {.tv_usec = 100 * TURNS / scaled(TURNS)};
  CHECK(setitimer(ITIMER_REAL, &(struct itimerval){often, often}, NULL) == 0);
  for (int i = 0; i < THREADS; i++)
    CHECK(pthread_join(threads[i], NULL) == 0);
}
