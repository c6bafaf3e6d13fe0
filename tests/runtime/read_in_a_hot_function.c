// A forged pointer finds the key closed, even in a function that is gated as a whole.
// status: 139
// stderr: keymoat: blocked a read .*
#include "misuse.h"

static int stir(uint8_t *key, volatile uint8_t *address) { // expect: gate function
  for (int i = 0; i < 1000; i++)
    key[i % KEY_SIZE] += key[(i + 1) % KEY_SIZE];
  return *address & 0; // expect: gate reverse, unresolved
}

int main(void) {
  uint8_t *key = new_key();
  return stir(key, forge(key));
}
