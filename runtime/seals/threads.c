// What a thread needs before it touches a sealable page: a secret stack for the registers that the
// kernel saves at a fault, and a trap for the system calls that would fail on such a page.

#include "state.h"

#include <sys/prctl.h>

_Thread_local struct sealer keymoat_sealer;

static void set_trap(int mode) {
  const bool is_on = mode == PR_SYS_DISPATCH_ON;
  if (OWN_CALL(SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH, mode, is_on ? keymoat_own_calls : NULL,
               is_on ? keymoat_untrapped_end - keymoat_own_calls : 0,
               is_on ? &keymoat_sealer.traps_calls : NULL))
    STOP_SEALED("sealing needs the kernel's syscall user dispatch, which came with Linux 5.11");
}

void keymoat_use_signal_stack(char *stack) {
  OWN_CALL(SYS_sigaltstack, (&(stack_t){stack, 0, keymoat_settings.signal_stack_size}));
}

// A thread may not change the alternate stack that it is on, and here it is on another.
static long attach(void *start, size_t size, long third, long fourth) {
  (void)start, (void)size, (void)third, (void)fourth;
  struct sealer *own = &keymoat_sealer;
  OWN_CALL(SYS_sigaltstack, NULL, &own->shown_stack);
  own->open_stack = keymoat_new_signal_stack(NULL, -1);
  keymoat_use_signal_stack(own->open_stack);
  set_trap(PR_SYS_DISPATCH_ON);
  return 0;
}

void keymoat_attach_sealer(void) { keymoat_with_window(NULL, 0, 0, 0, attach); }

// The child may be in a handler, whose return names the old stacks.
void keymoat_reattach_sealer(void) {
  struct sealer *own = &keymoat_sealer;
  own->has_pins = false;
  if (own->keyed_stack)
    keymoat_new_signal_stack(own->keyed_stack, keymoat_settings.shelter_key);
  if (own->open_stack) {
    keymoat_new_signal_stack(own->open_stack, -1);
    set_trap(PR_SYS_DISPATCH_ON);
  }
}

static void unmap(char *stack) {
  if (stack)
    OWN_CALL(SYS_munmap, stack - PAGE, PAGE + keymoat_settings.signal_stack_size);
}

// Taking the lock sweeps away the pins that name this thread's flag.
static long detach(void *start, size_t size, long third, long fourth) {
  (void)start, (void)size, (void)third, (void)fourth;
  struct sealer *own = &keymoat_sealer;
  own->has_pins = false;
  keymoat_lock_window();
  keymoat_unlock_window();
  set_trap(PR_SYS_DISPATCH_OFF);
  OWN_CALL(SYS_sigaltstack, &own->shown_stack);
  unmap(own->open_stack);
  unmap(own->keyed_stack);
  *own = (struct sealer){.mask = own->mask};
  return 0;
}

void keymoat_detach_sealer(void) { keymoat_with_window(NULL, 0, 0, 0, detach); }
