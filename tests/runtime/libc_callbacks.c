// libc sorts and searches a secret inside a gate. The comparison runs closed, but for its own gate.
// status: 0
// plain status: 9
#include "misuse.h"

static int compare(const void *left, const void *right) {
  CHECK(!is_readable(left) && !is_readable(right));
  return *(const uint8_t *)left - *(const uint8_t *)right;
}

int main(void) {
  uint8_t *key = new_key(), wanted = key[7];
  qsort(key, KEY_SIZE, 1, compare);
  for (int i = 1; i < KEY_SIZE; i++)
    CHECK(key[i - 1] <= key[i]);
  CHECK(bsearch(&wanted, key, KEY_SIZE, 1, compare));
}
