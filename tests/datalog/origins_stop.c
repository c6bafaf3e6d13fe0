// Origins follow copies. They stop at a hash, at what a state absorbs, and at memory that is not the program's own.
#include "case.h"

int main(int argc, char **argv) { // expect: declassified caller_memory
  uint8_t key[KEY_SIZE];
  uint8_t copy[8], first[8]; // expect: secret copy origin, secret first origin
  uint8_t sibling[8];        // expect: secret derived
  uint8_t salt[8], state[8]; // expect: public salt, secret state
#pragma tainter cryptotag(key)
  memcpy(copy, first, 8);
  memcpy(sibling, first, 8);
  memcpy(key, copy, 8);
  memcpy(state, salt, 8);
  for (int i = 0; i < 64; i++)
    state[i % 8] ^= state[(i + 1) % 8] * 3;
  memcpy(key + 8, state, 8);
  strncpy((char *)key + 16, argv[1], 8);
  uint8_t sponge[8], data[8]; // expect: public data
#pragma tainter cryptotag(sponge)
  for (int i = 0; i < 8; i++)
    sponge[i] ^= data[i];
  for (int i = 0; i < 64; i++)
    sponge[i % 8] += sponge[(i + 1) % 8] * 5;
  char name[8]; // expect: public
  strncpy(name, argv[0], 8);
}
