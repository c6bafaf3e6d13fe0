// The allocation scopes that a thread is in, one bit each.

#include "runtime.h"

HOT uint64_t __keymoat_change_scopes(uint64_t kept, uint64_t added) {
  const uint64_t before = keymoat_thread.scopes;
  keymoat_thread.scopes = (before & kept) | added;
  return before;
}

HOT int __keymoat_in_scope(uint64_t scopes) { return (keymoat_thread.scopes & scopes) != 0; }
