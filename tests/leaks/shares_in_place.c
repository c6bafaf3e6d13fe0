// Shares are XORed into one key in place, and are joined for another before it is copied.
#include "case.h"

static void fold(uint8_t *sum, const uint8_t *share) {
  for (int i = 0; i < KEY_SIZE; i++)
    sum[i] ^= share[i];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE] = {0}, other[KEY_SIZE];
#pragma tainter cryptotag(key)
#pragma tainter cryptotag(other)
  uint8_t shares[3][KEY_SIZE]; // expect: secret origin
  uint8_t left[KEY_SIZE];      // expect: secret origin
  uint8_t right[KEY_SIZE];     // expect: secret origin
  uint8_t joined[KEY_SIZE];    // expect: secret origin
  for (int i = 0; i < 3; i++) {
    load(argv[1], shares[i], KEY_SIZE);
    fold(key, shares[i]);
  }
  load(argv[1], left, sizeof left);
  load(argv[1], right, sizeof right);
  for (int i = 0; i < KEY_SIZE; i++)
    joined[i] = left[i] ^ right[KEY_SIZE - 1 - i];
  memcpy(other, joined, sizeof other);
  return finish(argv[2], key) | finish(argv[2], other);
}
