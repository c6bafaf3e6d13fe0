// The same helpers serve the key and a public banner, directly, through a table, and recursively.
#include "case.h"

static void *allocate(size_t size) { // expect: clone
  void *block = malloc(size);
  if (!block)
    abort();
  return block;
}

static uint8_t *slurp(const char *path, size_t size) {
  uint8_t *data = memset(allocate(size), 0, size);
  load(path, data, size);
  return data;
}

static void reverse(uint8_t *data, size_t size) {
  if (size < 2)
    return;
  const uint8_t first = data[0];
  data[0] = data[size - 1];
  reverse(data + 1, size - 2);
  data[size - 1] = first;
}

static void keep(uint8_t *data, size_t size) {}
static void (*const steps[])(uint8_t *, size_t) = {keep, reverse};

static void twice(int step, uint8_t *data, size_t size) {
  if (steps[step] != reverse)
    exit(4);
  steps[step](data, size);
  steps[step](data, size);
}

int main(int argc, char **argv) {
  uint8_t *key = slurp(argv[1], KEY_SIZE), *banner = slurp(argv[2], TEXT_SIZE);
  uint8_t *text = slurp(argv[1], 0);
#pragma tainter cryptotag(key)
  twice(argc - 2, key, KEY_SIZE);
  twice(argc - 2, banner, TEXT_SIZE);
  text = realloc(text, TEXT_SIZE);
#pragma tainter mxortag(text)
  stream_xor(text, memset(text, 0, TEXT_SIZE), TEXT_SIZE, key);
  checkpoint();
  emit(banner, TEXT_SIZE);
  emit(text, TEXT_SIZE);
}
