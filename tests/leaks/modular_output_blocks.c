// One function leaves a new block at its parameter, for a key and for a message.
// flags: --keymoat-analysis=modular
#include "case.h"

static void read_block(const char *path, uint8_t **block, size_t size) {
  *block = malloc(size);
  load(path, *block, size);
}

int main(int argc, char **argv) {
  uint8_t *key = NULL, *text = NULL;
  read_block(argv[1], &key, KEY_SIZE);
  read_block(argv[2], &text, TEXT_SIZE);
#pragma tainter cryptotag(key)
  checkpoint();
  return !is_readable((uintptr_t)text) || finish(argv[2], key);
}
