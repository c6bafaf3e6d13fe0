// Threads by the thousand, each with a secret of its own, give all their memory back.
// status: 0
// plain status: 9
#include <pthread.h>

#include "misuse.h"

static _Thread_local uint8_t own[KEY_SIZE];
static uint8_t *key;
static pthread_barrier_t all_there;

static void *work(void *unused) {
  uint8_t *copy = memcpy(malloc(KEY_SIZE), key, KEY_SIZE);
  memcpy(own, copy, KEY_SIZE);
  free(copy);
  pthread_barrier_wait(&all_there);
  CHECK(memcmp(own, key, KEY_SIZE) == 0);
  return NULL;
}

static void wave(int count) {
  static pthread_t threads[1000];
  pthread_attr_t small;
  CHECK(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 64 << 10));
  pthread_barrier_init(&all_there, NULL, count);
  for (int i = 0; i < count; i++)
    CHECK(pthread_create(&threads[i], &small, work, NULL) == 0);
  for (int i = 0; i < count; i++)
    CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(void) {
  key = new_key();
  CHECK(!is_readable(key));
  wave(scaled(1000));
  const long before = kib_of("VmSize"), each_maps = 65 << 10;
  for (int i = 0; i < scaled(100); i++)
    wave(20);
  CHECK(kib_of("VmSize") < before + 20 * each_maps);
}
