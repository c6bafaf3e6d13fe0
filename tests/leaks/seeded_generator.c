// A key seeds libc's generator, whose numbers are a key in their turn.
#include "case.h"

int main(int argc, char **argv) {
  unsigned seeds[KEY_SIZE / sizeof(unsigned)];
  uint8_t drawn[KEY_SIZE]; // expect: secret
#pragma tainter cryptotag(seeds)
  load(argv[1], seeds, KEY_SIZE);
  drawn[0] = rand();
  srand(seeds[0]);
  for (int i = 1; i < KEY_SIZE; i++)
    drawn[i] = i % 2 ? rand() : random();
  return finish(argv[2], drawn);
}
