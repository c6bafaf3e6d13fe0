// Usage: reverse_gate KEY_FILE. A caller's variable has a copy of the key only while a gate further
// down has made a call that runs closed.
#include "case.h"

static uint8_t key[KEY_SIZE];

__attribute__((noinline)) static void lend(volatile uint8_t *to, uint8_t first) {
  for (int i = 0; i < KEY_SIZE; i++)
    to[i] = key[i] + first;
  getppid();
  for (int i = 0; i < KEY_SIZE; i++)
    to[i] = 0;
}

int main(int argc, char **argv) {
  uint8_t lent[KEY_SIZE] = {0};
#pragma tainter cryptotag(key)
#pragma tainter publictag(lent)
  load(argv[1], key, sizeof key);
  lend(lent, key[0]);
}
