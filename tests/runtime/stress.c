// 64 threads allocate a million protected blocks under 10,000 signals and some forks. The results
// are right, memory stays flat, and a thread that only watches never gets to read a secret.
// status: 0
// plain status: 9
// backend: pkey
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "misuse.h"

enum { THREADS = 64, ROUNDS = 25, LIVE = 8, SIGNALS = 10000, BLOCKS = 1000000 };

static uint8_t *key;
static uint64_t expected;
static atomic_uintptr_t latest[THREADS];
static atomic_long allocated, looks;
static atomic_int signals_are_sent, is_over;
static pthread_barrier_t turn;
static sem_t handled;

static uint64_t digest(const uint8_t *bytes) {
  uint64_t total = 0;
  for (int i = 0; i < KEY_SIZE; i++)
    total = total * 1099511628211 + bytes[i];
  return total;
}

static void on_signal(int number) {
  const int saved_errno = errno;
  CHECK(!is_readable(key) && digest(key) == expected);
  sem_post(&handled);
  errno = saved_errno;
}

static void *work(void *index) {
  uint8_t *blocks[LIVE] = {0}, local[KEY_SIZE];
  unsigned seed = (uintptr_t)index;
  for (int round = 0; round < ROUNDS; round++) {
    pthread_barrier_wait(&turn);
    for (int i = 0; i < scaled(BLOCKS) / THREADS / ROUNDS || !signals_are_sent; i++, allocated++) {
      seed = seed * 1103515245 + 12345;
      uint8_t **block = &blocks[seed >> 8 & (LIVE - 1)];
      CHECK(!*block || digest(*block) == expected);
      free(*block);
      memcpy(local, key, KEY_SIZE);
      *block = memcpy(malloc(KEY_SIZE + (seed >> 16) % 500), local, KEY_SIZE);
      latest[(uintptr_t)index] = (uintptr_t)forge(i % 2 ? *block : local);
      if (i >= scaled(BLOCKS) / THREADS / ROUNDS || i % 64 == 0)
        sched_yield();
    }
    pthread_barrier_wait(&turn);
  }
  return NULL;
}

static void *watch(void *unused) {
  for (; !is_over; looks++) {
    const uintptr_t address = latest[looks % THREADS];
    CHECK(!is_readable(key) && (!address || !is_readable((const void *)address)));
  }
  return NULL;
}

static void fork_and_check(void) {
  int status = 0;
  const pid_t child = fork();
  if (child == 0)
    _exit(digest(memcpy(malloc(KEY_SIZE), key, KEY_SIZE)) != expected || is_readable(key));
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(void) {
  pthread_t workers[THREADS], watcher = 0;
  expected = digest(key = new_key());
  sem_init(&handled, 0, 0);
  pthread_barrier_init(&turn, NULL, THREADS + 1);
  signal(SIGRTMIN, on_signal);
  CHECK(pthread_create(&watcher, NULL, watch, NULL) == 0);
  for (uintptr_t i = 0; i < THREADS; i++)
    CHECK(pthread_create(&workers[i], NULL, work, (void *)i) == 0);

  long warm = 0;
  const int signals = scaled(SIGNALS) / ROUNDS;
  for (int round = 0; round < ROUNDS; round++) {
    signals_are_sent = 0;
    pthread_barrier_wait(&turn);
    for (int i = 0; i < signals; i++)
      CHECK(pthread_kill(workers[i % THREADS], SIGRTMIN) == 0);
    fork_and_check();
    for (int i = 0; i < signals; i++)
      sem_wait(&handled);
    signals_are_sent = 1;
    pthread_barrier_wait(&turn);
    warm = round == ROUNDS / 3 ? resident_kib() : warm;
  }
  CHECK(resident_kib() < warm + warm / 4);
  is_over = 1;
  for (int i = 0; i < THREADS; i++)
    CHECK(pthread_join(workers[i], NULL) == 0);
  CHECK(pthread_join(watcher, NULL) == 0 && looks > 0 &&
        allocated >= scaled(BLOCKS) / THREADS / ROUNDS * THREADS * ROUNDS);
}
