// Vector registers keep their values across spills, slow accesses, and the pauses that let signals in.
#include "case.h"

typedef uint32_t vector __attribute__((vector_size(32)));
typedef uint32_t loose __attribute__((aligned(1)));

__attribute__((noinline)) static void turn(uint32_t *word) { *word = *word * 5 + 1; }

__attribute__((noinline, target("avx2"))) static void stir(uint8_t *key, int rounds) {
  vector one, other;
  memcpy(&one, key, sizeof one);
  other = one * 3;
  for (int round = 0; round < rounds; round++) {
    for (int at = 1; at < rounds / 4000; at++)
      one += other * *(loose *)(key + at), other ^= one >> 3;
    if (round % 9000 == 0)
      turn((uint32_t *)key);
  }
  one += other;
  memcpy(key, &one, sizeof one);
}

int main(int argc, char **argv) {
  uint8_t *key = malloc(KEY_SIZE);
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  stir(key, 10000 * argc);
  return finish(argv[2], key);
}
