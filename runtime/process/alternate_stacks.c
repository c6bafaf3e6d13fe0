// Alternate stacks for signals. They are ordinary memory, and the kernel saves the interrupted
// registers on the stack that it starts a handler on.
//
// The kernel stays on the interrupted stack if that lies within the alternate one. So during a
// gate, the thread's alternate stack is a range that spans the protected one. It ends in an
// ordinary *signal area*, for a signal that comes just before the gate, just after it, or from an
// overflow.
//
// That takes two system calls, and so it is done only if other threads could look and a signal can
// come at any time. Otherwise signals.c moves the registers to the protected stack, and wipes them.

#include "runtime.h"

#include <errno.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

enum { SIGNAL_STACK_SIZE = 256 << 10, FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK };

_Atomic(uint64_t) keymoat_alternate_signals;

static long exchange(const stack_t *new, stack_t *old) {
  return keymoat_system_call(SYS_sigaltstack, (long)new, (long)old, 0, 0, 0, 0);
}

static bool is_displaced(void) {
  return keymoat_thread.shelter.displaced.ss_size || keymoat_thread.shelter.displaced.ss_flags;
}

static bool displace(struct stacks *stacks) {
  char *area = signal_area_of(stacks), *start = stacks->bottom + ROOM_FOR_A_SIGNAL;
  if (!stacks->has_signal_area)
    stacks->has_signal_area = keymoat_system_call(SYS_mmap, (long)area, SIGNAL_AREA, READ_WRITE,
                                                  FLAGS | MAP_FIXED, -1, 0) == (long)area;
  return stacks->has_signal_area && exchange(&(stack_t){start, 0, area + SIGNAL_AREA - start},
                                             &keymoat_thread.shelter.displaced) == 0;
}

// A handler that enters a gate still has frames on the alternate stack, which the next signal would
// overwrite. It cannot change that stack, and nor can a thread under a filter. So they make the
// signals wait.
void keymoat_take_shelter(struct stacks *stacks) {
  if ((__libc_single_threaded && !keymoat_thread.running_handlers) || is_displaced() ||
      (!keymoat_is_filtered && displace(stacks)))
    return;
  uint64_t wanted = keymoat_alternate_signals, before = 0;
  keymoat_system_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&wanted, (long)&before, sizeof wanted, 0,
                      0);
  keymoat_thread.shelter.blocked |= wanted & ~before;
}

void keymoat_leave_shelter(void) {
  struct shelter *shelter = &keymoat_thread.shelter;
  if (is_displaced() && exchange(&shelter->displaced, NULL) == 0)
    shelter->displaced = (stack_t){0};
  uint64_t blocked = shelter->blocked;
  shelter->blocked = 0;
  if (blocked)
    keymoat_system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, (long)&blocked, 0, sizeof blocked, 0, 0);
}

stack_t keymoat_alternate_stack(const ucontext_t *context) {
  return is_displaced() ? keymoat_thread.shelter.displaced : context->uc_stack;
}

static long make_signal_stack(size_t size, int flags) {
  size = round_up(size, PAGE) + PAGE;
  const stack_t ours = {keymoat_map_own(NULL, size, READ_WRITE, FLAGS, -1, 0), flags, size};
  if (ours.ss_sp == MAP_FAILED)
    return -ENOMEM;
  const long failure = mprotect(ours.ss_sp, PAGE, PROT_NONE) ? -errno : exchange(&ours, NULL);
  const stack_t unused = failure ? ours : keymoat_thread.signal_stack;
  if (!failure)
    keymoat_thread.signal_stack = ours;
  if (unused.ss_size)
    munmap(unused.ss_sp, unused.ss_size);
  return failure;
}

// When the protected stack overflows, the kernel needs another one to start our handler on. Without
// that it would write a core file at once, with the gate's registers in it.
void keymoat_add_signal_stack(void) {
  stack_t old;
  if (!keymoat_is_filtered && exchange(NULL, &old) == 0 && old.ss_flags & SS_DISABLE &&
      (errno = (int)-make_signal_stack(SIGNAL_STACK_SIZE, 0)))
    keymoat_die("cannot make a stack for signals");
}

void keymoat_remove_signal_stack(void) {
  const stack_t ours = keymoat_thread.signal_stack;
  stack_t now;
  if (ours.ss_size && !keymoat_is_filtered && exchange(NULL, &now) == 0 &&
      (now.ss_sp != ours.ss_sp || exchange(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0))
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
  change->result = exchange(change->has_new && !is_protected ? &change->new : NULL, &change->old);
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
