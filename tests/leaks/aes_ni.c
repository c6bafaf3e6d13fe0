// AES-128 with intrinsics: round keys in vector registers, in spills and in vector arguments.
// flags: -maes
#include <immintrin.h>

#include "case.h"

static __m128i next_key(__m128i key, __m128i assist) {
  for (int i = 0; i < 3; i++)
    key = _mm_xor_si128(key, _mm_slli_si128(key, 4));
  return _mm_xor_si128(key, _mm_shuffle_epi32(assist, 0xff));
}

#define NEXT(i, constant)                                                                          \
  keys[i] = next_key(keys[(i) - 1], _mm_aeskeygenassist_si128(keys[(i) - 1], constant))

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], plaintext[TEXT_SIZE];
  uint8_t ciphertext[TEXT_SIZE]; // expect: declassified cancelled
  __m128i keys[11];              // expect: secret
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[1], key, sizeof key);
  load(argv[2], plaintext, sizeof plaintext);
  keys[0] = _mm_loadu_si128((const __m128i *)key);
  NEXT(1, 1), NEXT(2, 2), NEXT(3, 4), NEXT(4, 8), NEXT(5, 16);
  NEXT(6, 32), NEXT(7, 64), NEXT(8, 128), NEXT(9, 0x1b), NEXT(10, 0x36);
  for (int at = 0; at < TEXT_SIZE; at += 16) {
    __m128i block = _mm_xor_si128(_mm_loadu_si128((const __m128i *)(plaintext + at)), keys[0]);
    for (int round = 1; round < 10; round++)
      block = _mm_aesenc_si128(block, keys[round]);
    checkpoint();
    _mm_storeu_si128((__m128i *)(ciphertext + at), _mm_aesenclast_si128(block, keys[10]));
  }
  checkpoint();
  emit(ciphertext, sizeof ciphertext);
}
