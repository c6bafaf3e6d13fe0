// Recursion that outgrows the protected stack hits its guard page.
// status: 139
// stderr: keymoat: the protected stack overflowed; raise KEYMOAT_STACK_KIB
// plain status: 0
#include "misuse.h"

static uint8_t descend(uint8_t byte, int depth) {
  volatile uint8_t frame[10000];
  frame[depth] = byte;
  return depth ? descend(byte + 1, depth - 1) ^ frame[depth] : byte;
}

int main(void) {
  uint8_t *key = new_key();
  key[0] = descend(key[0], 400);
}
