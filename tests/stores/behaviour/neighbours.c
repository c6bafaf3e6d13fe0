// Threads write the bytes of one word, each its own, and none is lost.
#include <pthread.h>

#include "case.h"

enum { THREADS = 4, ROUNDS = 20000 };

static uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)

__attribute__((noinline)) static void step(uint8_t *byte) { *byte = *byte * 5 + 1; }

static void *work(void *number) {
  for (int round = 0; round < ROUNDS + 7; round++)
    step(&key[(uintptr_t)number]);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t threads[THREADS];
  load(argv[1], key, sizeof key);
  for (uintptr_t i = 0; i < THREADS; i++)
    pthread_create(&threads[i], NULL, work, (void *)i); // NOLINT(performance-no-int-to-ptr)
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  return finish(argv[2], key);
}
