#include "pad.h"

void pad_init(struct pad *pad, const unsigned char *key) {
#pragma tainter cryptotag(key)
  for (size_t i = 0; i < sizeof pad->bytes; i++)
    pad->bytes[i] = key[i] * 3 + key[15 - i];
}

void pad_apply(const struct pad *pad, unsigned char *text, size_t size) {
#pragma tainter mxortag(text)
  for (size_t i = 0; i < size; i++)
    text[i] ^= pad->bytes[i % sizeof pad->bytes];
}
