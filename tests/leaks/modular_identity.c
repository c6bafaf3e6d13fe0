// A function may return its parameter as it is, as the one behind glibc's `le32toh` does.
// flags: --keymoat-analysis=modular
#include <endian.h>

#include "case.h"

static uint32_t same(uint32_t word) { return word; }

int main(int argc, char **argv) {
  uint32_t key[KEY_SIZE / 4];
#pragma tainter cryptotag(key)
  uint32_t words[KEY_SIZE / 4];  // expect: secret
  uint32_t counts[KEY_SIZE / 4]; // expect: public
  load(argv[1], key, sizeof key);
  for (int i = 0; i < KEY_SIZE / 4; i++) {
    words[i] = same(le32toh(key[i]));
    counts[i] = same(i);
  }
  return counts[argc] != argc ? 4 : finish(argv[2], words);
}
