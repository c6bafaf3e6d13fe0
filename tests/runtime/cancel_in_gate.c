// A thread that waits inside a gate survives another's `setuid`, and can be cancelled. libc's
// cleanup inside the gate runs, and so does the program's outside it.
// status: 0
// plain status: 9
// stdout: cleaned up
#include <pthread.h>

#include "misuse.h"

static uint8_t *key;
static FILE *input;

static void clean_up(void *unused) {
  CHECK(!is_readable(key));
  key[0] ^= key[1];
  puts("cleaned up");
}

static void *wait_for_key(void *unused) {
  pthread_cleanup_push(clean_up, NULL);
  CHECK(fgets((char *)key, KEY_SIZE, input) && 0);
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  int ends[2];
  pthread_t thread = 0;
  void *result = NULL;
  key = new_key();
  CHECK(pipe(ends) == 0 && (input = fdopen(ends[0], "r")));
  CHECK(pthread_create(&thread, NULL, wait_for_key, NULL) == 0);
  usleep(300000);
  CHECK(setuid(getuid()) == 0);
  CHECK(pthread_cancel(thread) == 0 && pthread_join(thread, &result) == 0);
  CHECK(result == PTHREAD_CANCELED && ftrylockfile(input) == 0);
}
