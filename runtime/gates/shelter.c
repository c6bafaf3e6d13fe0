// Keeps a gate's registers off the alternate stacks for signals. Those are ordinary memory, and the
// kernel saves the interrupted registers on the stack that it starts a handler on.
//
// The kernel stays on the interrupted stack if that lies within the alternate one. So during a
// gate, the thread's alternate stack is a range that spans the protected one. It ends in an
// ordinary *signal area*, for a signal that comes just before the gate, just after it, or from an
// overflow.
//
// That takes two system calls, and so it is done only if other threads could look and a signal can
// come at any time. Otherwise signals/delivery.c moves the registers to the protected stack, and
// wipes them.

#include "gates.h"

#include <sys/single_threaded.h>
#include <sys/syscall.h>

enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK };

_Atomic(uint64_t) keymoat_alternate_signals;

long keymoat_exchange_signal_stack(const stack_t *new, stack_t *old) {
  if (keymoat_sealer.open_stack)
    return keymoat_exchange_shown_stack(new, old);
  return keymoat_system_call(SYS_sigaltstack, (long)new, (long)old, 0, 0, 0, 0);
}

static bool is_displaced(void) { return keymoat_thread.shelter.displaced.ss_size != NOT_DISPLACED; }

static bool displace(struct stacks *stacks) {
  char *area = signal_area_of(stacks), *start = stacks->bottom + ROOM_FOR_A_SIGNAL;
  if (!stacks->has_signal_area)
    stacks->has_signal_area = keymoat_system_call(SYS_mmap, (long)area, SIGNAL_AREA, READ_WRITE,
                                                  FLAGS | MAP_FIXED, -1, 0) == (long)area;
  return stacks->has_signal_area &&
         keymoat_exchange_signal_stack(&(stack_t){start, 0, area + SIGNAL_AREA - start},
                                       &keymoat_thread.shelter.displaced) == 0;
}

// A handler that enters a gate still has frames on the alternate stack, which the next signal would
// overwrite. It cannot change that stack, and nor can a thread under a filter. So they make the
// signals wait. Coded code does that by itself.
void keymoat_take_shelter(struct stacks *stacks) {
  if (keymoat_settings.codec || (__libc_single_threaded && !keymoat_thread.running_handlers) ||
      is_displaced() || (!keymoat_is_filtered && displace(stacks)))
    return;
  uint64_t wanted = keymoat_alternate_signals, before = 0;
  keymoat_system_call(SYS_rt_sigprocmask, SIG_BLOCK, (long)&wanted, (long)&before, sizeof wanted, 0,
                      0);
  keymoat_thread.shelter.blocked |= wanted & ~before;
}

// A handler that comes just after the exchange is on that stack, and so cannot repeat it.
static bool put_back(const stack_t *own) {
  stack_t now;
  return keymoat_exchange_signal_stack(own, NULL) == 0 ||
         (keymoat_exchange_signal_stack(NULL, &now) == 0 && now.ss_sp == own->ss_sp);
}

void keymoat_leave_shelter(void) {
  struct shelter *shelter = &keymoat_thread.shelter;
  if (is_displaced() && put_back(&shelter->displaced))
    shelter->displaced.ss_size = NOT_DISPLACED;
  uint64_t blocked = shelter->blocked;
  shelter->blocked = 0;
  if (blocked)
    keymoat_system_call(SYS_rt_sigprocmask, SIG_UNBLOCK, (long)&blocked, 0, sizeof blocked, 0, 0);
}

stack_t keymoat_alternate_stack(const ucontext_t *context) {
  if (keymoat_sealer.open_stack)
    return keymoat_sealer.shown_stack;
  return is_displaced() ? keymoat_thread.shelter.displaced : context->uc_stack;
}
