// The allocation scopes that a thread is in, one bit each.

#include "heap.h"

static _Thread_local uint64_t entered __attribute__((tls_model("initial-exec")));

HOT uint64_t __keymoat_change_scopes(uint64_t kept, uint64_t added) {
  const uint64_t before = entered;
  entered = (before & kept) | added;
  return before;
}

HOT int __keymoat_in_scope(uint64_t scopes) { return (entered & scopes) != 0; }
