// A library for hosts in other languages. It spends long enough in a gate for signals to find it there.
#include "misuse.h"

static uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)

int sealer_start(void) { return getrandom(key, KEY_SIZE, 0) == KEY_SIZE; }

int sealer_work(int rounds) {
  uint8_t state[KEY_SIZE];
  memcpy(state, key, KEY_SIZE);
  for (int i = 0; i < rounds; i++)
    state[i % KEY_SIZE] += state[(i + 7) % KEY_SIZE] ^ i;
  return memcmp(state, key, KEY_SIZE) != 0;
}

int sealer_is_exposed(void) { return is_readable(key); }
