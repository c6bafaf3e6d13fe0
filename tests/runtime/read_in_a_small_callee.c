// A gate does not span a callee whose input decides where it reads.
// status: 139
// stderr: keymoat: blocked a read .*
#include "misuse.h"

static uint8_t table[16];

static int look_up(uintptr_t index) { return ((volatile uint8_t *)table)[index] & 0; }

static int stir(uint8_t *key, uintptr_t index) { // expect: gate function
  for (int i = 0; i < 1000; i++)
    key[i % KEY_SIZE] +=
        key[(i + 1) % KEY_SIZE] ^ key[(i + 2) % KEY_SIZE] ^ key[i % 7] ^ key[i % 5] ^ key[i % 3];
  return look_up(index); // expect: gate reverse
}

int main(void) {
  uint8_t *key = new_key();
  return stir(key, (uintptr_t)forge(key) - (uintptr_t)forge(table));
}
