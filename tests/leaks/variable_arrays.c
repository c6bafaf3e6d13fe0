// Secret variable-length arrays are given back at the end of their scope, and large ones fit.
#include <alloca.h>

#include "case.h"

static void expand(uint8_t *key, size_t size) {
  uint8_t large[3 << 20], *more = alloca(size); // expect: secret large, secret more
  for (size_t i = 0; i < sizeof large; i += 4096)
    large[i] = more[i % size] = key[i % KEY_SIZE] + i / 4096;
  key[0] ^= large[8192] + more[0];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  for (int round = 0; round < 300; round++) {
    uint8_t copy[argc * 100000]; // expect: secret
    memcpy(copy + round, key, KEY_SIZE);
    if (round == 7)
      checkpoint();
    key[round % KEY_SIZE] += copy[round + 1];
  }
  expand(key, argc * 11);
  return finish(argv[2], key);
}
