// A secret array is large enough for `qsort` to want a heap block, and libc calls back with it.
#include "case.h"

static int by_value(const void *left, const void *right) {
  const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right; // expect: crypto
  return (a > b) - (a < b);
}

int main(int argc, char **argv) {
  uint64_t key[4], many[301];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  for (int i = 0; i < 301; i++)
    many[i] = key[i % 4] * (2 * i + 1);
  qsort(many, 301, sizeof *many, by_value);
  return finish(argv[2], many + 100);
}
