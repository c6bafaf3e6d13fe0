// Usage: deep_threads THREADS KIB. All the threads start, and then each goes so deep into its
// protected stack. The program prints how many found their deepest page locked, and what it has locked.
#include <pthread.h>
#include <signal.h>

#include "misuse.h"

static pthread_barrier_t together;
static int kib;
static _Atomic int locked;

static uintptr_t descend(uint8_t byte, int depth) {
  volatile uint8_t frame[960];
  frame[0] = byte;
  const uintptr_t deepest = depth ? descend(frame[0], depth - 1) : (uintptr_t)frame;
  frame[1] = byte;
  return deepest;
}

static void *work(void *unused) {
  const uint8_t *key = new_key();
  pthread_barrier_wait(&together);
  locked += has_flag((void *)descend(key[0], kib), "lo");
  pthread_barrier_wait(&together);
  for (;;)
    pause();
  return unused;
}

int main(int argc, char **argv) {
  const int count = atoi(argv[1]);
  kib = atoi(argv[2]);
  sigset_t all;
  CHECK(sigfillset(&all) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  pthread_barrier_init(&together, NULL, count + 1);
  for (int i = 0; i < count; i++)
    CHECK(pthread_create(&(pthread_t){0}, NULL, work, NULL) == 0);
  pthread_barrier_wait(&together);
  pthread_barrier_wait(&together);
  printf("%d %ld\n", locked, kib_of("VmLck"));
}
