// A word of the key is an argument of a call through a pointer. That might lead to outside code,
// which would need the word in the open; but it does not.
// flags: --keymoat-analysis=modular
#include "case.h"

static void store(uint8_t *to, uint64_t word) { memcpy(to, &word, sizeof word); }

static void store_turned(uint8_t *to, uint64_t word) { store(to, rotate(word, 8)); }

static void (*const stores[])(uint8_t *, uint64_t) = {store, store_turned};

int main(int argc, char **argv) {
  uint64_t key[KEY_SIZE / 8];
#pragma tainter cryptotag(key)
  uint8_t copy[KEY_SIZE]; // expect: secret
  load(argv[1], key, sizeof key);
  memcpy(copy, key, sizeof copy);
  stores[argc % 2](copy, key[1]);
  return finish(argv[2], copy);
}
