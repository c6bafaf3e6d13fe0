// The end of a variable-length array's scope loads the stack pointer from a slot.
#include "case.h"

__attribute__((noinline)) static uint64_t fold(const uint64_t *words, int count) {
  uint64_t total = 0;
  while (count--)
    total = total * 31 + words[count];
  return total;
}

__attribute__((noinline)) static void stir(uint64_t *key, int count) {
  uint64_t a = key[0], b = key[1], c = key[2], d = key[3], e = a * b, f = c * d;
  for (int round = 0; round < count; round++) {
    uint64_t words[count + round];
    for (int at = 0; at < count + round; at++)
      words[at] = key[at % 4] + at;
    a += fold(words, count) * b, b ^= c, c += d, d ^= e, e += f;
    f += fold(words, count + round) * a;
  }
  key[0] = a + e, key[1] = b + f, key[2] = c, key[3] = d;
}

int main(int argc, char **argv) {
  uint64_t key[KEY_SIZE / 8];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  stir(key, 5 * argc);
  return finish(argv[2], key);
}
