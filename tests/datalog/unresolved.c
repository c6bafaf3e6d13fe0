// An integer parsed from input points to nothing. Such an access is listed, and never gated.
#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  const uintptr_t address = strtoul(argv[1], NULL, 16);
  ((void (*)(void))address)();        // expect: unresolved call
  memcpy(key, (void *)address, argc); // expect: unresolved call
  memcpy(key, argv[0], argc);         // expect: no unresolved
  return *(uint8_t *)address;         // expect: unresolved load, no gate, no crypto
}
