// With -fexceptions, `pthread_exit` from a callback unwinds through two gates to a cleanup.
// flags: -fexceptions
// status: 0
// plain status: 9
// stdout: cleaned up
#include <pthread.h>

#include "misuse.h"

static uint8_t *key;

static int give_up(const void *left, const void *right) { pthread_exit(NULL); }

static void clean_up(const int *scope) {
  CHECK(!is_readable(key) && *scope == 1);
  puts("cleaned up");
}

static void *work(void *unused) {
  __attribute__((cleanup(clean_up))) int scope = 0;
  void (*volatile sort)(void *, size_t, size_t, int (*)(const void *, const void *)) = qsort;
  for (scope = 0; scope < 2; scope++)
    if (getpid() > 0)
      sort(key, scope * KEY_SIZE, 1, give_up);
  return NULL;
}

int main(void) {
  pthread_t thread = 0;
  key = new_key();
  return pthread_create(&thread, NULL, work, NULL) || pthread_join(thread, NULL);
}
