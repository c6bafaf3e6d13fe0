// A constant-time swap on each bit of the key, and bits that go to one byte again and again.
#include "case.h"

struct state {
  uint8_t tag, bit, window[KEY_SIZE + 3];
};

static uint64_t built_in[2] = {0x0123456789abcdef, 0xfedcba9876543210};

__attribute__((noinline)) static void swap_if(uint64_t bit, uint64_t *one, uint64_t *other) {
  const uint64_t difference = (*one ^ *other) & -bit;
  *one ^= difference, *other ^= difference;
}

__attribute__((noinline)) static void note(volatile struct state *state, uint8_t bit) {
  state->bit = bit;
  state->window[3] = state->window[3] * 2 + state->bit;
}

__attribute__((noinline)) void watched(const uint8_t *key, struct state *state, uint8_t *text) {
  uint64_t local = 7;
  memset(state->window, key[9], sizeof state->window);
  memmove(state->window + 1, key, 13 + text[0] % 2);
  for (int at = 0; at < 24; at++) {
    const uint8_t bit = key[at / 8] >> at % 8 & 1;
    swap_if(bit, &built_in[at % 2], &local);
    note(state, bit);
  }
  const struct state copy = *state;
  for (int at = 0; at < KEY_SIZE; at++)
    text[at] ^= copy.window[at] + (uint8_t)(local >> at) + (uint8_t)built_in[0];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[KEY_SIZE];
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  watched(key, calloc(1, sizeof(struct state)), text);
  emit(text, sizeof text);
}
