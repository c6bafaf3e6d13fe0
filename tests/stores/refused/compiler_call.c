// The compiler would call its own library.
// refused: compiler_call.c:9: error: this compiles to a call of '__floatuntidf'
#include "case.h"

int main(int argc, char **argv) {
  uint64_t key[KEY_SIZE / 8];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  key[0] = (double)((unsigned __int128)key[1] << 64 | key[2]) / 1e30;
  return finish(argv[2], key);
}
