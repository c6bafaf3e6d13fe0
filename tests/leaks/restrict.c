// `restrict` and `pure` let the optimiser move loads far. None may leave its gate.
#include "case.h"

__attribute__((pure)) static uint64_t word(const uint64_t *restrict key, int at) { return key[at]; }

static void mask(uint64_t *restrict out, const uint64_t *restrict in, const uint64_t *restrict key) {
  for (int i = 0; i < 8; i++) {
    const uint64_t first = key[0];
    checkpoint();
    out[i] = in[i] ^ (first * (2 * i + 3) + key[1] * word(key, 2 + i % 2));
  }
}

int main(int argc, char **argv) {
  uint64_t key[4], plaintext[8], ciphertext[8];
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[1], key, sizeof key);
  load(argv[2], plaintext, sizeof plaintext);
  mask(ciphertext, plaintext, key);
  checkpoint();
  emit(ciphertext, sizeof ciphertext);
}
