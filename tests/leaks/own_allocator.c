// The program defines `malloc`, which libc then uses too. Secret blocks go to the protected heap.
// flags: -fno-builtin
#include "case.h"

static _Alignas(16) char pool[1 << 20]; // expect: public
static size_t used;

static size_t *header_of(void *block) { return (size_t *)block - 2; }

void *malloc(size_t size) {
  char *block = pool + used + 16;
  used += 16 + (size + 15) / 16 * 16;
  *header_of(block) = size;
  return block;
}

void free(void *block) {
  if (block)
    *header_of(block) = 0;
}

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *realloc(void *block, size_t size) {
  void *moved = malloc(size);
  if (block)
    memcpy(moved, block, *header_of(block) < size ? *header_of(block) : size);
  return moved;
}

int main(int argc, char **argv) {
  uint8_t *key = calloc(1, KEY_SIZE), *spare = malloc(KEY_SIZE); // expect: secret heap
#pragma tainter cryptotag(key)
  FILE *file = fopen(argv[1], "r");
  if (fread(key, 1, KEY_SIZE, file) != KEY_SIZE || fclose(file))
    return 4;
  memcpy(spare, key, KEY_SIZE);
  free(spare);
  char *banner = strcpy(malloc(8), "banner"); // expect: public
  if (banner < pool || banner >= pool + sizeof pool)
    return 5;
  return finish(argv[2], realloc(key, 5000));
}
