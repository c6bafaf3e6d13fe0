// The x87 registers have no codec.
// refused: long_double.c:9: error: a long double
#include "case.h"

int main(int argc, char **argv) {
  uint64_t key[KEY_SIZE / 8];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  key[0] = (long double)key[1] / argc;
  return finish(argv[2], key);
}
