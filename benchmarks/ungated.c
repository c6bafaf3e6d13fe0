// Linked into the runtime in place of three functions, this leaves relocation and takes protection
// away: the pages keep the default key, and the runtime's own gates are calls.

#include "abi.h"

#include <sys/mman.h>

int __wrap_pkey_alloc(unsigned flags, unsigned rights) {
  (void)flags, (void)rights;
  return 0;
}

int __wrap_pkey_mprotect(void *start, size_t size, int permissions, int key) {
  (void)key;
  return mprotect(start, size, permissions);
}

uint32_t __wrap___keymoat_enter(keymoat_body *body, void *block, keymoat_label label) {
  (void)label;
  return body(block);
}
