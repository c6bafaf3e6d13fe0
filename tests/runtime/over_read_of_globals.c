// Even inside a gate, a linear over-read cannot run from an ordinary global into a secret one.
// status: 139
// plain status: 0
#include "misuse.h"

static uint8_t before[16] = {1}, key[KEY_SIZE] = {2}, after[16] = {3};
#pragma tainter cryptotag(key)

int main(int argc, char **argv) {
  const volatile uint8_t *banner = argc > 1 ? after : before;
  const intptr_t distance = forge(key) - forge((const void *)banner);
  for (intptr_t at = 0; at != distance; at += distance > 0 ? 1 : -1)
    key[1] ^= banner[at];
}
