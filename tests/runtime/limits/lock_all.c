// Usage: lock_all FLAGS. The program locks all its memory, and then makes secrets.
#include <pthread.h>
#include <sys/mman.h>

#include "misuse.h"

static void *use_a_key(void *unused) {
  uint8_t *key = new_key(), copy[KEY_SIZE];
  memcpy(copy, key, KEY_SIZE);
  CHECK(has_flag(key, "lo") && has_flag(copy, "lo") && memcmp(key, copy, KEY_SIZE) == 0);
  return unused;
}

int main(int argc, char **argv) {
  static char old[8192] = "data";
  const int flags = atoi(argv[1]);
  CHECK(mlockall(flags) == 0);
  const char *new = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(has_flag(old, "lo") == !!(flags & MCL_CURRENT));
  CHECK(has_flag(new, "lo") == !!(flags & MCL_FUTURE));
  use_a_key(NULL);

  pthread_t thread = 0;
  pthread_attr_t small;
  CHECK(pthread_attr_init(&small) == 0 && pthread_attr_setstacksize(&small, 1 << 16) == 0);
  CHECK(pthread_create(&thread, &small, use_a_key, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
