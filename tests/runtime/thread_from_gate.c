// A thread that is created inside a gate starts with the key closed, and can use gates itself.
// status: 0
// plain status: 9
#include <semaphore.h>

#include "misuse.h"
#include "outside.h"

static uint8_t *key;
static sem_t creator_is_out;

static void *look(void *unused) {
  sem_wait(&creator_is_out);
  CHECK(!is_readable(key));
  key[0] ^= key[1];
  return NULL;
}

int main(void) {
  pthread_t thread = 0;
  key = new_key();
  sem_init(&creator_is_out, 0, 0);
  outside_start_thread(key, &thread, look);
  sem_post(&creator_is_out);
  return pthread_join(thread, NULL);
}
