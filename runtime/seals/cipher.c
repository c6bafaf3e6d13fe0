// GHASH is computed on reversed bytes, as RFC 8452 derives it from POLYVAL.

#include "cipher.h"

#include <immintrin.h>

#define USES_AES __attribute__((target("aes,pclmul,sse4.1")))
#define INLINE USES_AES static inline __attribute__((always_inline))

static const __m128i polynomial = {1, (long long)0xc200000000000000};

INLINE __m128i reversed(__m128i block) {
  return _mm_shuffle_epi8(block,
                          _mm_set_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15));
}

// With all columns alike, the last round of AES is the S-box and the constant.
INLINE void expand(__m128i *rounds, __m128i key) {
  rounds[0] = key;
  for (int round = 1, constant = 1; round <= ROUNDS; round++) {
    const __m128i rotated = _mm_shuffle_epi8(key, _mm_set1_epi32(0x0c0f0e0d));
    key ^= _mm_slli_si128(key, 4);
    key ^= _mm_slli_si128(key, 8);
    rounds[round] = key ^= _mm_aesenclast_si128(rotated, _mm_set1_epi32(constant));
    constant = constant == 0x80 ? 0x1b : 2 * constant;
  }
}

INLINE void encipher(const __m128i *rounds, __m128i *blocks, int count) {
  for (int i = 0; i < count; i++)
    blocks[i] ^= rounds[0];
  for (int round = 1; round < ROUNDS; round++)
    for (int i = 0; i < count; i++)
      blocks[i] = _mm_aesenc_si128(blocks[i], rounds[round]);
  for (int i = 0; i < count; i++)
    blocks[i] = _mm_aesenclast_si128(blocks[i], rounds[ROUNDS]);
}

INLINE __m128i sum_of_products(const __m128i *ones, const __m128i *others, int count) {
  __m128i low = {0}, middle = {0}, high = {0};
  for (int i = 0; i < count; i++) {
    low ^= _mm_clmulepi64_si128(ones[i], others[i], 0x00);
    middle ^= _mm_clmulepi64_si128(ones[i], others[i], 0x01) ^
              _mm_clmulepi64_si128(ones[i], others[i], 0x10);
    high ^= _mm_clmulepi64_si128(ones[i], others[i], 0x11);
  }
  low ^= _mm_slli_si128(middle, 8);
  for (int half = 0; half < 2; half++)
    low = _mm_shuffle_epi32(low, 0x4e) ^ _mm_clmulepi64_si128(low, polynomial, 0x10);
  return high ^ _mm_srli_si128(middle, 8) ^ low;
}

// The key is the prekey's CBC-MAC under the key of zeros. One wrong bit gives another key.
USES_AES void keymoat_derive_key(struct page_key *key, const __m128i *prekey) {
  __m128i chain = {0}, factor = {0};
  expand(key->rounds, chain);
  for (int i = 0; i < PREKEY_BLOCKS; i++) {
    chain ^= prekey[i];
    encipher(key->rounds, &chain, 1);
  }
  expand(key->rounds, chain);
  encipher(key->rounds, &factor, 1);
  factor = reversed(factor);
  const __m128i overflows = _mm_srai_epi32(_mm_shuffle_epi32(factor, 0xff), 31);
  factor = _mm_slli_epi64(factor, 1) ^ _mm_slli_si128(_mm_srli_epi64(factor, 63), 8) ^
           (polynomial & overflows);
  key->powers[BLOCKS_AT_ONCE - 1] = factor;
  for (int i = BLOCKS_AT_ONCE - 1; i > 0; i--)
    key->powers[i - 1] = sum_of_products(&key->powers[i], &factor, 1);
}

INLINE __m128i counter(__m128i nonce, int count) {
  return _mm_insert_epi32(nonce, (int)__builtin_bswap32(count), 3);
}

// Returns the tag.
INLINE __m128i run(const struct page_key *key, __m128i nonce, uint32_t number, __m128i *to,
                   const __m128i *from, bool encrypts) {
  const __m128i *factor = &key->powers[BLOCKS_AT_ONCE - 1];
  __m128i hash = reversed(_mm_cvtsi32_si128((int)number)), blocks[BLOCKS_AT_ONCE];
  hash = sum_of_products(&hash, factor, 1);
  for (int at = 0; at < PAGE_BLOCKS; at += BLOCKS_AT_ONCE) {
    for (int i = 0; i < BLOCKS_AT_ONCE; i++)
      blocks[i] = counter(nonce, 2 + at + i);
    encipher(key->rounds, blocks, BLOCKS_AT_ONCE);
    for (int i = 0; i < BLOCKS_AT_ONCE; i++) {
      const __m128i given = from[at + i], result = given ^ blocks[i];
      to[at + i] = result;
      blocks[i] = reversed(encrypts ? result : given);
    }
    blocks[0] ^= hash;
    hash = sum_of_products(blocks, key->powers, BLOCKS_AT_ONCE);
  }
  hash ^= _mm_set_epi64x(128, 128 * PAGE_BLOCKS); // The two lengths, in bits.
  blocks[0] = counter(nonce, 1);
  encipher(key->rounds, blocks, 1);
  return reversed(sum_of_products(&hash, factor, 1)) ^ blocks[0];
}

USES_AES void keymoat_encrypt_page(const struct page_key *key, struct sealed_page *sealed,
                                   const __m128i *plain, uint32_t number) {
  sealed->tag = run(key, sealed->nonce, number, sealed->text, plain, true);
}

USES_AES bool keymoat_decrypt_page(const struct page_key *key, const struct sealed_page *sealed,
                                   __m128i *plain, uint32_t number) {
  const __m128i error = run(key, sealed->nonce, number, plain, sealed->text, false) ^ sealed->tag;
  return _mm_testz_si128(error, error);
}
