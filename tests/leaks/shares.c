// The key is the XOR of three shares. One comes through a block from a pool, whose other block is a
// cipher's state.
#include "case.h"

static void join(uint8_t *out, const uint8_t *a, const uint8_t *b, const uint8_t *c) {
  for (int i = 0; i < KEY_SIZE; i++)
    out[i] = a[i] ^ b[i] ^ c[i];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], *pool[2];
#pragma tainter cryptotag(key)
  uint8_t packet[KEY_SIZE]; // expect: secret origin
  uint8_t second[KEY_SIZE]; // expect: secret origin
  uint8_t third[KEY_SIZE];  // expect: secret origin
  for (int i = 0; i < 2; i++)
    pool[i] = calloc(1, KEY_SIZE);
  load(argv[1], packet, sizeof packet);
  load(argv[1], second, sizeof second);
  load(argv[1], third, sizeof third);
  memcpy(pool[0], packet, sizeof packet);
  join(key, pool[0], second, third);
  for (int i = 0; i < KEY_SIZE; i++)
    pool[1][i] ^= key[i];
  const int status = finish(argv[2], pool[1]);
  free(pool[0]), free(pool[1]);
  return status;
}
