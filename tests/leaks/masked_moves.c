// The key is only the mask of vector loads and stores.
// flags: -mavx2
#include <immintrin.h>

#include "case.h"

static int loaded[8], stored[8]; // expect: secret loaded, secret stored

int main(int argc, char **argv) {
  static const int ones[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  const __m256i mask = _mm256_loadu_si256((const __m256i *)key);
  _mm256_storeu_si256((__m256i *)loaded, _mm256_maskload_epi32(ones, mask));
  _mm256_maskstore_epi32(stored, mask, _mm256_set1_epi32(9));
  for (int i = 0; i < 8; i++)
    key[i] += loaded[i] + stored[i];
  return finish(argv[2], key);
}
