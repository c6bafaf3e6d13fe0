// Each thread has its own protected copy of a thread-local secret, with its initial value.
#include <pthread.h>

#include "case.h"

static _Thread_local uint8_t cached[KEY_SIZE] = {1, 2, 3}; // expect: secret

static void *absorb(void *key) {
  for (int i = 0; i < KEY_SIZE; i++)
    cached[i] += ((uint8_t *)key)[i];
  return memcpy(key, cached, KEY_SIZE);
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
  pthread_t thread;
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  absorb(key);
  pthread_create(&thread, NULL, absorb, key);
  pthread_join(thread, NULL);
  absorb(key);
  return finish(argv[2], cached);
}
