// libc's own code would read noise.
// refused: library.c:9: error: a secret reaches 'swab', which is assembly or a library's code
#include "case.h"
void swab(const void *from, void *to, ssize_t size);
int main(int argc, char **argv) {
  uint64_t key[KEY_SIZE / 8];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  swab(key, key + 2, 16);
  return finish(argv[2], key);
}
