// The alternate stacks for signals: the runtime's own, and those that the program asks for.

#include "signals.h"

#include <errno.h>

enum { SIGNAL_STACK_SIZE = 256 << 10, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK };

_Thread_local stack_t keymoat_signal_stack;

static long make_signal_stack(size_t size, int flags) {
  size = round_up(size, PAGE) + PAGE;
  const stack_t ours = {keymoat_map_own(NULL, size, READ_WRITE, FLAGS, -1, 0), flags, size};
  if (ours.ss_sp == MAP_FAILED)
    return -ENOMEM;
  const long failure =
      mprotect(ours.ss_sp, PAGE, PROT_NONE) ? -errno : keymoat_exchange_signal_stack(&ours, NULL);
  const stack_t unused = failure ? ours : keymoat_signal_stack;
  if (!failure)
    keymoat_signal_stack = ours;
  if (unused.ss_size)
    munmap(unused.ss_sp, unused.ss_size);
  return failure;
}

// When the protected stack overflows, the kernel needs another one to start our handler on. Without
// that it would write a core file at once, with the gate's registers in it.
void keymoat_add_signal_stack(void) {
  stack_t old;
  if (!keymoat_is_filtered && keymoat_exchange_signal_stack(NULL, &old) == 0 &&
      old.ss_flags & SS_DISABLE && (errno = (int)-make_signal_stack(SIGNAL_STACK_SIZE, 0)))
    keymoat_die("cannot make a stack for signals");
}

void keymoat_remove_signal_stack(void) {
  const stack_t ours = keymoat_signal_stack;
  stack_t now;
  keymoat_leave_shelter();
  keymoat_signal_stack = (stack_t){0};
  if (ours.ss_size && !keymoat_is_filtered && keymoat_exchange_signal_stack(NULL, &now) == 0 &&
      (now.ss_sp != ours.ss_sp ||
       keymoat_exchange_signal_stack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0))
    munmap(ours.ss_sp, ours.ss_size);
}

struct change {
  bool has_new;
  stack_t new, old;
  long result;
};

// A stack that shares its buffer with a secret would be closed to its handlers.
static uint32_t change_closed(void *block) {
  struct change *change = block;
  const bool is_protected = change->has_new && !(change->new.ss_flags &SS_DISABLE) &&
                            keymoat_pages_are_protected(change->new.ss_sp);
  change->result = keymoat_exchange_signal_stack(
      change->has_new && !is_protected ? &change->new : NULL, &change->old);
  if (is_protected) {
    keymoat_attach_thread();
    change->result = make_signal_stack(change->new.ss_size, change->new.ss_flags);
  }
  return 0;
}

REPLACE(sigaltstack, our_sigaltstack);

static int our_sigaltstack(const stack_t *new, stack_t *old) {
  struct change change = {.has_new = new, .new = new ? *new : (stack_t){0}};
  keymoat_run_closed(change_closed, &change, sizeof change);
  if (change.result)
    errno = (int)-change.result;
  else if (old)
    *old = change.old;
  return change.result ? -1 : 0;
}
