// The allocation scopes that a thread is in, one bit each.

#include "heap.h"

static _Thread_local uint64_t entered __attribute__((tls_model("initial-exec")));

HOT uint64_t __keymoat_change_scopes(uint64_t kept, uint64_t added) {
  const uint64_t before = entered;
  entered = (before & kept) | added;
  return before;
}

// The calls under way that the key is lent to. A jump may leave some, and then ends the gate too.
static _Thread_local unsigned loans __attribute__((tls_model("initial-exec")));

static bool is_lent(void) { return loans && keymoat_thread.stacks->stays_open; }

void __keymoat_begin_lending(const void *unused) {
  (void)unused;
  loans = (is_lent() ? loans : 0) + 1;
  keymoat_begin_staying_open();
}

void __keymoat_end_lending(const void *unused) {
  (void)unused;
  keymoat_end_staying_open();
  loans -= loans > 0;
}

HOT int __keymoat_in_scope(uint64_t scopes) {
  return (entered & scopes) || (scopes >> LENT_SCOPE && is_lent());
}
