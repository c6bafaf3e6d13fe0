// XTEA in counter mode, with no nonce and no authentication: an example, not a cipher to use.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { KEY_SIZE = 16, ROUND_KEYS = 64 };

struct cipher {
  uint32_t round_keys[ROUND_KEYS];
};

struct cipher *cipher_new(const uint8_t *key);
void cipher_apply(const struct cipher *cipher, uint8_t *text, size_t size, uint64_t offset);
