// The top layer: what stands in for functions of libc. They would leave a copy of a secret behind,
// follow a pointer to protected memory later, carry an open key along, or take away what the
// runtime needs.
#pragma once

#include "signals/signals.h"

#include <errno.h>

#pragma GCC visibility push(hidden)

// For a result that may be a negated errno.
static inline long as_libc(long result) {
  errno = result < 0 ? (int)-result : errno;
  return result < 0 ? -1 : result;
}

// scratch.c

// What becomes of the blocks that libc allocates on this thread.
extern _Thread_local struct scratch {
  enum scratch_mode { SCRATCH_ORDINARY, SCRATCH_WIPED, SCRATCH_PROTECTED } mode;
  struct scratch_block *to_wipe;
} keymoat_scratch __attribute__((tls_model("initial-exec")));

void keymoat_prepare_scratch(void);
// Runs `body` in a gate that opens `opened`. What libc allocates meanwhile has the label `home`.
void keymoat_with_scratch(keymoat_body *body, void *block, keymoat_label opened,
                          keymoat_label home);

// streams.c

void keymoat_protect_stream_with(FILE *stream, keymoat_label label);

// descriptors.c: `close_range` for an encrypted process.
int keymoat_close_range(unsigned first, unsigned last, int flags);

// sealing.c: true if it has stood in for the system call `number`.
bool keymoat_call_sealed(long number, const long *arguments, long *result);

// sealed_filters.c: makes that system call. It returns a negated errno on failure.
long keymoat_add_sealed_filter(long number, const long *arguments);

// precautions.c: true if it has stood in for the system call `number`.
bool keymoat_take_precaution(long number, const long *arguments, long *result);

#pragma GCC visibility pop
