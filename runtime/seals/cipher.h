// AES-128-GCM for one page. It runs inside the vault, whose stack takes what it spills.
#pragma once

#include <emmintrin.h>
#include <stdbool.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { PAGE_BLOCKS = 256, PREKEY_BLOCKS = 1024, ROUNDS = 10, BLOCKS_AT_ONCE = 8 };

struct page_key {
  __m128i rounds[ROUNDS + 1];
  __m128i powers[BLOCKS_AT_ONCE]; // Of the hash's key, the highest first.
};

struct sealed_page {
  __m128i text[PAGE_BLOCKS];
  __m128i nonce; // Its first 12 bytes.
  __m128i tag;
};

void keymoat_derive_key(struct page_key *key, const __m128i *prekey);
// The nonce must be set. `number` is authenticated too, as 16 bytes with the lowest first.
void keymoat_encrypt_page(const struct page_key *key, struct sealed_page *sealed,
                          const __m128i *plain, uint32_t number);
// False if `sealed` has been changed.
bool keymoat_decrypt_page(const struct page_key *key, const struct sealed_page *sealed,
                          __m128i *plain, uint32_t number);

#pragma GCC visibility pop
