// One scratch block is first all zeros, to derive a subkey, and later a padded message.
// modular protects its output: `permute` serves both zeros and the message
#include "case.h"

static void permute(uint64_t *out, const uint64_t *block, const uint64_t *key) {
  for (int i = 0; i < 2; i++)
    out[i] = rotate(block[i] + key[i], 7) * 0x9e3779b97f4a7c15 ^ key[2 + i];
}

static void wipe(void *data, size_t size) { memset(data, 0, size); }

static void encrypt_padded(uint64_t *out, const uint64_t *in, const uint64_t *key) {
  uint64_t padded[2] = {0};
  memcpy(padded, in, 12);
  permute(out, padded, key);
  wipe(padded, sizeof padded);
}

int main(int argc, char **argv) {
  uint64_t key[4], plaintext[8], block[2] = {0};
  uint64_t subkey[2];     // expect: secret
  uint64_t ciphertext[8]; // expect: declassified cancelled
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[1], key, sizeof key);
  load(argv[2], plaintext, sizeof plaintext);
  permute(subkey, block, key);
  memcpy(block, plaintext, sizeof block);
  for (int i = 0; i < 8; i += 2)
    encrypt_padded(ciphertext + i, plaintext + i, key);
  checkpoint();
  emit(ciphertext, sizeof ciphertext);
}
