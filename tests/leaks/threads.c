// Threads get the key as their argument, and hand a derived one back.
#include <pthread.h>

#include "case.h"

static void *derive(void *key) {
  uint8_t *derived = calloc(1, KEY_SIZE); // expect: secret
  for (int i = 0; i < 101; i++)
    stream_xor(derived, derived, KEY_SIZE, key);
  return derived;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
  pthread_t threads[3];
  void *derived = NULL;
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  for (int i = 0; i < 3; i++)
    pthread_create(&threads[i], NULL, derive, key);
  for (int i = 0; i < 3; i++)
    pthread_join(threads[i], &derived);
  return finish(argv[2], derived);
}
