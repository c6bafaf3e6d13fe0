// Layers that only hand work on run on their caller's side, inside one gate or outside any. What they
// call that has no use for the key still runs closed, directly or through a pointer.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_layers.dl
#include "case.h"

struct method {
  void (*run)(uint8_t *state, long *count);
};

static void stir(uint8_t *state, long *count) {
  for (int i = 0; i < KEY_SIZE; i++)
    state[i] += state[(i + 7) % KEY_SIZE] * 5 + 1;
  ++*count;
}

static void look(uint8_t *state, long *count) {
  checkpoint();
  ++*count;
}

static void report(const long *count) {
  checkpoint();
  emit(count, sizeof *count);
}

static void layer(const struct method *method, uint8_t *state) {
  long count = 1;
  method->run(state, &count);
  report(&count); // expect: gate reverse
}

static const struct method stirring = {stir}, looking = {look};

static void derive(uint8_t *key) { // expect: gate function
  layer(&stirring, key);
  layer(&looking, key);
  layer(&stirring, key);
}

static void reverse(uint8_t *bytes) { // expect: no gate function
  for (int i = 0; i < KEY_SIZE / 2; i++)
    bytes[i] ^= bytes[KEY_SIZE - 1 - i];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], open[KEY_SIZE] = {1};
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  derive(key);
  layer(&stirring, key);
  layer(&stirring, open);
  reverse(key);
  emit(open, sizeof open);
  return finish(argv[2], key);
}
