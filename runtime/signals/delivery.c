// The delivery of a signal. All signals are blocked here, except while the program's handler runs.
//
// A handler that interrupts a gate would start on the protected stack, with the gate's registers in
// its context. So it is called through the reverse gate, with a blank context.

#include "signals.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

enum { GENERAL_PROTECTION_FAULT = 13 };

static uint64_t kernel_mask(const sigset_t *set) { return set->__val[0]; }

size_t keymoat_vector_area_size(const ucontext_t *context) {
  const struct _fpx_sw_bytes *sizes =
      (const struct _fpx_sw_bytes *)(context->uc_mcontext.fpregs + 1) - 1;
  return sizes->magic1 == FP_XSTATE_MAGIC1 ? sizes->extended_size
                                           : sizeof *context->uc_mcontext.fpregs;
}

static uint32_t call_handler(void *block) {
  const struct signal *signal = block;
  const struct sigaction action = keymoat_actions[signal->number];
  if (action.sa_flags & SA_RESETHAND)
    keymoat_actions[signal->number].sa_handler = SIG_DFL;
  const uint64_t own = action.sa_flags & SA_NODEFER ? 0 : signal_bit(signal->number);

  // Under mprotect, the signal may have come between opening the pages and switching stacks.
  const label_set held = keymoat_held;
  keymoat_let_close();
  keymoat_thread.running_handlers++;
  keymoat_set_mask(kernel_mask(&signal->context->uc_sigmask) | kernel_mask(&action.sa_mask) | own);
  action.sa_sigaction(signal->number, signal->details, signal->context);
  keymoat_set_mask(UINT64_MAX);
  keymoat_thread.running_handlers--;
  keymoat_hold(held);
  return 0;
}

// A signal that interrupts a gate is not on the alternate stack, so its handler is moved there.
static void deliver(struct signal *signal) {
  const stack_t *alternate =
      keymoat_sealer.open_stack ? &keymoat_sealer.shown_stack : &signal->context->uc_stack;
  const bool wants_it =
      keymoat_actions[signal->number].sa_flags & SA_ONSTACK && signal->number != SIGNAL_SET_ID;
  if (wants_it && alternate->ss_size && alternate->ss_sp != keymoat_signal_stack.ss_sp &&
      !lies_in(__builtin_frame_address(0), alternate->ss_sp, alternate->ss_size))
    keymoat_call_on_stack(call_handler, signal, (char *)alternate->ss_sp + alternate->ss_size);
  else
    call_handler(signal);
}

struct blank_signal {
  int number;
  siginfo_t details;
  ucontext_t context;
};

static uint32_t deliver_blank(void *block) {
  struct blank_signal *blank = block;
  blank->context.uc_mcontext.fpregs = &blank->context.__fpregs_mem;
  deliver(&(struct signal){blank->number, &blank->details, &blank->context});
  return 0;
}

static void deliver_from_gate(const struct signal *signal) {
  struct blank_signal blank;
  memset(&blank, 0, sizeof blank);
  blank.number = signal->number;
  blank.details = *signal->details;
  blank.context.uc_stack = keymoat_alternate_stack(signal->context);
  blank.context.uc_sigmask.__val[0] = kernel_mask(&signal->context->uc_sigmask);
  blank.context.uc_mcontext.gregs[REG_RIP] = signal->context->uc_mcontext.gregs[REG_RIP];
  keymoat_run_closed(deliver_blank, &blank, sizeof blank);
  signal->context->uc_sigmask.__val[0] = kernel_mask(&blank.context.uc_sigmask);
}

// After its handler, `abort` raises the signal again behind the runtime's back.
static bool is_abort(const struct signal *signal) {
  return signal->number == SIGABRT && signal->details->si_code == SI_TKILL &&
         signal->details->si_pid == getpid();
}

static void handle(struct signal *signal) {
  const sighandler_t handler = keymoat_actions[signal->number].sa_handler;
  const bool is_forced =
      signal->details->si_code > 0 && (signal->number == SIGSEGV || signal->number == SIGTRAP);
  const bool in_gate = keymoat_in_gate();
  keymoat_take_domain_rights();
  if (keymoat_join_on_fault(signal)) {
    // The access runs again.
  } else if (handler == SIG_DFL || handler == SIG_IGN) {
    // The kernel spares a namespace's first process the signals that it has no handler for.
    if (keymoat_dumps_core(signal->number) &&
        (is_forced || (handler == SIG_DFL && (signal->details->si_code > 0 || getpid() != 1))))
      keymoat_crash(signal, in_gate);
  } else if (in_gate) {
    deliver_from_gate(signal);
    if (is_abort(signal))
      keymoat_crash(signal, true);
  } else {
    deliver(signal);
  }
  keymoat_save_domain_rights(signal->context);
}

struct stray_frame {
  struct signal signal;
  bool needs_handling;
  struct keymoat_stacks tops;
  struct shelter shelter;
};

// Moves a frame from the alternate stack to the protected one, where its registers belong.
static uint32_t adopt(void *block) {
  const struct stray_frame stray = *(struct stray_frame *)block;
  char *start = (char *)stray.signal.context,
       *vectors = (char *)stray.signal.context->uc_mcontext.fpregs;
  const size_t size = vectors + keymoat_vector_area_size(stray.signal.context) - start;
  char *copy = (char *)__builtin_alloca_with_align(size + 64, 64 * 8) + (uintptr_t)start % 64;
  memcpy(copy, start, size);
  explicit_bzero(start, size);
  struct signal moved = {stray.signal.number,
                         (siginfo_t *)(copy + ((char *)stray.signal.details - start)),
                         (ucontext_t *)copy};
  moved.context->uc_mcontext.fpregs = (fpregset_t)(copy + (vectors - start));
  if (moved.number == SIGNAL_SET_ID)
    keymoat_yield_to_crash();
  if (stray.needs_handling && !keymoat_answer_domain_signal(&moved))
    handle(&moved);
  __keymoat_restore_stacks(&stray.tops);
  keymoat_thread.shelter = stray.shelter;
  keymoat_return_from_signal(moved.context);
}

static void move_to_protected_stack(const struct signal *signal, bool needs_handling,
                                    const struct shelter *shelter) {
  struct stacks *stacks = keymoat_thread.stacks;
  char *top = pointer_in(signal->context, REG_RSP) - RED_ZONE;
  struct stray_frame stray = {*signal, needs_handling, stacks->tops, *shelter};
  stacks->tops.protected_top = top - (uintptr_t)top % STACK_ALIGNMENT;
  __keymoat_enter(adopt, &stray, 0);
}

// Linux 6.1 cannot start such a handler at all, and reports that as a fault with no address.
static bool is_unwrapped_handler(const struct signal *signal) {
  return keymoat_is_blocked(signal) ||
         (signal->number == SIGSEGV && signal->details->si_code == SI_KERNEL &&
          signal->context->uc_mcontext.gregs[REG_TRAPNO] != GENERAL_PROTECTION_FAULT);
}

// `signal` has interrupted a gate, and is on the alternate stack.
static void on_stray_frame(struct signal *signal, const struct shelter *shelter) {
  const struct stacks *stacks = keymoat_thread.stacks;
  const char *fault =
      signal->number == SIGSEGV && signal->details->si_code > 0 ? signal->details->si_addr : NULL;
  if (pointer_in(signal->context, REG_RSP) - RED_ZONE < stacks->bottom + ROOM_FOR_A_SIGNAL ||
      lies_in(fault, stacks->bottom - STACK_GUARD, STACK_GUARD)) {
    keymoat_say("the protected stack overflowed; raise KEYMOAT_STACK_KIB", NULL);
    keymoat_crash(signal, true);
  } else if (keymoat_on_protected_stack(fault) && signal->details->si_code == SEGV_MAPERR) {
    keymoat_settle_stacks(); // The kernel has refused to grow this one.
    move_to_protected_stack(signal, false, shelter);
  } else if (keymoat_is_blocked(signal) && !includes(stacks->opens, keymoat_label_at(fault))) {
    keymoat_report_blocked(signal);
    keymoat_crash(signal, true);
  } else if (is_unwrapped_handler(signal)) {
    keymoat_say("a signal handler that the runtime did not see interrupted a gate; ",
                keymoat_settings.comes_first ? "install it with sigaction"
                                             : "start the program with `keymoat run --`",
                NULL);
    keymoat_crash(signal, true);
  } else {
    move_to_protected_stack(signal, true, shelter);
  }
}

// The kernel puts back the alternate stack that the frame names, though the thread may have had its
// first gate meanwhile.
static void return_sealed(ucontext_t *context, const struct sealer *before) {
  struct sealer *own = &keymoat_sealer;
  if (own->open_stack && !before->open_stack)
    context->uc_stack = (stack_t){own->open_stack, 0, keymoat_settings.signal_stack_size};
  own->is_sheltered = before->is_sheltered;
  own->traps_calls = before->traps_calls || own->always_traps_calls;
}

void keymoat_on_signal(int number, siginfo_t *details, void *context) {
  struct signal signal = {number, details, context};
  struct stacks *stacks = keymoat_thread.stacks;
  const bool interrupted_gate =
      stacks->size && lies_in(pointer_in(context, REG_RSP), stacks->bottom - STACK_GUARD,
                              stacks->size + STACK_GUARD);
  const bool is_stray = interrupted_gate && !keymoat_in_gate();
  const int saved_errno = errno;
  const struct sealer sealer = keymoat_sealer;
  keymoat_finish_hold(context);
  // The kernel puts the mask and the alternate stack back afterwards, whatever gates have done.
  const struct shelter shelter = keymoat_thread.shelter;
  keymoat_thread.shelter.blocked = 0;
  if (number == SIGNAL_SET_ID && !is_stray)
    keymoat_yield_to_crash();
  if ((!is_stray && keymoat_answer_domain_signal(&signal)) || keymoat_step(&signal) ||
      keymoat_retry_system_call(&signal)) {
    errno = saved_errno;
  } else if (is_stray) {
    on_stray_frame(&signal, &shelter);
  } else if (keymoat_is_blocked(&signal)) {
    keymoat_report_blocked(&signal);
    keymoat_crash(&signal, interrupted_gate);
  } else {
    handle(&signal);
  }
  if (keymoat_thread.stacks != stacks && keymoat_thread.stacks->base == stacks->base)
    keymoat_make_current(stacks); // The handler has changed the label.
  keymoat_thread.stacks = stacks;
  keymoat_thread.shelter = shelter;
  if (keymoat_seals())
    return_sealed(context, &sealer);
}
