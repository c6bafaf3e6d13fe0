// Inline assembly needs no model: its constraints say where data goes.
#include "case.h"

int main(int argc, char **argv) {
  uint64_t key[4];
  uint64_t swapped[4]; // expect: secret
  uint64_t stored[4];  // expect: secret
  uint64_t moved[4];   // expect: secret
  uint64_t beside[4];  // expect: public
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  for (int i = 0; i < 4; i++) {
    __asm__("bswap %0" : "=r"(swapped[i]) : "0"(key[i]));
    __asm__("mov %1, %0" : "=m"(stored[i]) : "r"(swapped[i]));
  }
  void *to = moved, *from = stored;
  size_t size = sizeof moved;
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
  __asm__ volatile("" : : "r"(beside), "r"(key) : "memory");
  return finish(argv[2], moved);
}
