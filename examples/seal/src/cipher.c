#include "cipher.h"

#include <stdlib.h>
#include <string.h>

struct cipher *cipher_new(const uint8_t *key) {
  struct cipher *cipher = malloc(sizeof *cipher);
  uint32_t words[4], sum = 0;
  memcpy(words, key, sizeof words);
  for (int i = 0; cipher && i < ROUND_KEYS; i += 2) {
    cipher->round_keys[i] = sum + words[sum & 3];
    sum += 0x9e3779b9;
    cipher->round_keys[i + 1] = sum + words[sum >> 11 & 3];
  }
  return cipher;
}

static uint64_t encrypt(const struct cipher *cipher, uint64_t block) {
  uint32_t left = block, right = block >> 32;
  for (int i = 0; i < ROUND_KEYS; i += 2) {
    left += ((right << 4 ^ right >> 5) + right) ^ cipher->round_keys[i];
    right += ((left << 4 ^ left >> 5) + left) ^ cipher->round_keys[i + 1];
  }
  return (uint64_t)right << 32 | left;
}

void cipher_apply(const struct cipher *cipher, uint8_t *text, size_t size, uint64_t offset) {
  for (size_t i = 0; i < size; i++, offset++)
    text[i] ^= encrypt(cipher, offset / 8) >> offset % 8 * 8;
}
