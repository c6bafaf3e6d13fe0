// The first stop of each signal in a sealed process. The kernel cannot write a frame to a sealed
// page, so it writes all of them to the thread's secret stack. A fault on a sealed page, and a
// trapped system call, end here. Any other frame moves to where the kernel would have put it.

#include "signals.h"

#include <errno.h>
#include <string.h>

enum { SYSTEM_CALL_SIZE = 2, VECTOR_ALIGNMENT = 64, DISPATCHED = 2 };
enum { FAULT_IS_WRITE = 0x2, FAULT_IS_FETCH = 0x10 };

// While a page comes in, it has the vault's key.
static bool brings_page_in(const struct signal *signal) {
  const siginfo_t *fault = signal->details;
  const greg_t kind = signal->context->uc_mcontext.gregs[REG_ERR];
  const bool is_coming =
      fault->si_code == SEGV_PKUERR && (int)fault->si_pkey == keymoat_settings.vault_key;
  if (signal->number != SIGSEGV || (fault->si_code != SEGV_ACCERR && !is_coming) ||
      kind & FAULT_IS_FETCH || !keymoat_is_sealable(fault->si_addr))
    return false;
  keymoat_lock_window();
  const bool is_in = keymoat_bring_in(fault->si_addr,
                                      kind & FAULT_IS_WRITE ? PROT_WRITE : PROT_READ, keymoat_held);
  keymoat_unlock_window();
  return is_in;
}

// The handler may make calls of its own, or never return. If this one is to start again, it is
// trapped again.
static void leave_passage(ucontext_t *context) {
  const char *at = pointer_in(context, REG_RIP);
  const struct sealer *own = &keymoat_sealer;
  greg_t *registers = context->uc_mcontext.gregs;
  keymoat_sealer.has_pins = false;
  if (!lies_in(at, keymoat_passage, keymoat_passage_end - keymoat_passage))
    return;
  const bool retries = at == keymoat_retrying || (own->retry && registers[REG_RAX] == -EFAULT);
  registers[REG_RAX] = retries ? own->number & ~BY_A_COPY : registers[REG_RAX];
  registers[REG_RIP] =
      (greg_t)own->return_address - (retries || at == keymoat_passage ? SYSTEM_CALL_SIZE : 0);
}

// delivery.c explains these on the alternate stack.
static bool is_fatal(const struct signal *signal, const struct stacks *stacks) {
  const siginfo_t *fault = signal->details;
  return signal->number == SIGSEGV &&
         (lies_in(fault->si_addr, stacks->bottom - STACK_GUARD, STACK_GUARD) ||
          (keymoat_is_blocked(signal) && keymoat_on_protected_stack(fault->si_addr)));
}

// Where the frame is to end. That of a gate stays on its stack, unless that is of no more use.
static char *top_for(const struct signal *signal, size_t size) {
  const struct stacks *stacks = keymoat_thread.stacks;
  const stack_t alternate = keymoat_alternate_stack(signal->context);
  char *top = pointer_in(signal->context, REG_RSP) - RED_ZONE;
  bool wants_alternate = keymoat_wants_alternate_stack(signal->number);
  if (stacks->size &&
      lies_in(top, stacks->bottom - 2 * STACK_GUARD, stacks->size + 2 * STACK_GUARD))
    wants_alternate = top < stacks->bottom + ROOM_FOR_A_SIGNAL + size || is_fatal(signal, stacks);
  return wants_alternate && alternate.ss_size && !lies_in(top, alternate.ss_sp, alternate.ss_size)
             ? (char *)alternate.ss_sp + alternate.ss_size
             : top;
}

static ucontext_t *move_frame(const struct signal *signal) {
  ucontext_t *context = signal->context;
  const stack_t real = context->uc_stack;
  if (!lies_in(context, real.ss_sp, real.ss_size) ||
      lies_in(pointer_in(context, REG_RSP), real.ss_sp, real.ss_size))
    return context;
  char *start = (char *)context - sizeof(void *), *vectors = (char *)context->uc_mcontext.fpregs;
  const size_t size = vectors + keymoat_vector_area_size(context) - start;
  const char *top = top_for(signal, size);
  if (top == (char *)real.ss_sp + real.ss_size)
    return context;
  const ptrdiff_t distance = (top - (start + size)) & -VECTOR_ALIGNMENT;
  context->uc_mcontext.fpregs = (fpregset_t)(vectors + distance);
  if (keymoat_is_sealable(top - 1)) {
    keymoat_lock_window();
    keymoat_poke(start + distance, start, size);
    keymoat_unlock_window();
  } else {
    memcpy(start + distance, start, size);
  }
  explicit_bzero(start, size);
  return (ucontext_t *)((char *)context + distance);
}

ucontext_t *keymoat_sort_signal(int number, siginfo_t *details, ucontext_t *context) {
  const struct signal signal = {number, details, context};
  if (number == SIGSYS && details->si_code == DISPATCHED) {
    keymoat_pass_system_call(context);
  } else if (!brings_page_in(&signal)) {
    leave_passage(context);
    return move_frame(&signal);
  }
  keymoat_sealer.has_left_registers = keymoat_sealer.open_stack;
  return NULL;
}
