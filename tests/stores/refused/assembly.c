// Assembly may store what it likes.
// refused: assembly.c:9: error: a secret reaches this inline assembly
#include "case.h"

int main(int argc, char **argv) {
  uint64_t key[KEY_SIZE / 8];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  __asm__("rolq $1, %0" : "+m"(key[0]));
  return finish(argv[2], key);
}
