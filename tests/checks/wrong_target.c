// With a third argument, a pointer that is called with the key leads to a function of another type.
#include "case.h"

typedef void step(uint8_t *);

static void whiten(uint8_t *bytes) {
  for (int i = 1; i < KEY_SIZE; i++)
    bytes[i] += bytes[i - 1];
}

static long intruder(void) { return 0; }

static step *volatile steps[] = {whiten, (step *)intruder};

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], banner[KEY_SIZE] = "public";
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  steps[0](banner);
  steps[argc > 3](key);
  return finish(argv[2], key) || steps[0] != whiten;
}
