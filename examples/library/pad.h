#pragma once

#include <stddef.h>

struct pad {
  unsigned char bytes[16];
};

void pad_init(struct pad *pad, const unsigned char *key);
void pad_apply(const struct pad *pad, unsigned char *text, size_t size);
