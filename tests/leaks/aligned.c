// Over-aligned secrets keep their alignment wherever they move to.
#include <malloc.h>
#include <stdalign.h>

#include "case.h"

static uint8_t odd[3];
static alignas(8192) uint8_t global[KEY_SIZE]; // expect: secret

static void *pass(void *to, const void *from, uintptr_t alignment) {
  volatile uintptr_t address = (uintptr_t)to;
  if (address % alignment)
    exit(4);
  return memcpy(to, from, KEY_SIZE);
}

static void stir(uint8_t *key) {
  alignas(256) uint8_t copy[KEY_SIZE], banner[TEXT_SIZE] = "public"; // expect: public banner
  pass(copy, key, 256);
  for (int round = 0; round < 64; round++)
    for (int i = 0; i < KEY_SIZE; i++)
      key[i] += copy[(i + round) % KEY_SIZE] * round;
  emit(banner, (uintptr_t)banner % 256 + 6);
}

int main(int argc, char **argv) {
  alignas(4096) uint8_t key[KEY_SIZE];
  void *block = NULL;
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  memcpy(odd, key, sizeof odd);
  if (posix_memalign(&block, 1 << 16, KEY_SIZE)) // expect: secret
    return 5;
  pass(key, pass(block, pass(global, key, 8192), 1 << 16), 4096);
  uint8_t *last = pass(aligned_alloc(64, 64), pass(memalign(512, KEY_SIZE), key, 512), 64);
  last = pass(pvalloc(KEY_SIZE), pass(valloc(KEY_SIZE), last, 4096), 4096);
  stir(last);
  return finish(argv[2], last);
}
