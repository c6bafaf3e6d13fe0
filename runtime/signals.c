// Signal handlers, and the report of a blocked access.
//
// A handler that interrupts a gate would start on the protected stack, with the gate's registers in
// its context. So the kernel is given keymoat_signal_entry for every handler, with all signals
// blocked. That takes the reverse gate, and calls the program's handler with a blank context.

#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <ucontext.h>

enum { PAGE_FAULT_IS_WRITE = 0x2 };

// glibc's own `sigaction`.
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

// What the program asked for, wherever the kernel has keymoat_signal_entry.
static struct sigaction actions[NSIG];

static bool is_handler(const struct sigaction *action) {
  return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static int install(int number, const struct sigaction *action) {
  if (!is_handler(action) && number != SIGSEGV)
    return __sigaction(number, action, NULL);
  struct sigaction ours = {.sa_sigaction = keymoat_signal_entry,
                           .sa_flags = action->sa_flags | SA_SIGINFO};
  sigfillset(&ours.sa_mask);
  // The kernel would save a gate's registers on the alternate stack. Only an overflow needs it.
  ours.sa_flags &= number == SIGSEGV ? ~SA_RESETHAND : ~SA_ONSTACK;
  actions[number] = *action;
  return __sigaction(number, &ours, NULL);
}

static int our_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  struct sigaction previous;
  if (__sigaction(number, NULL, &previous))
    return -1;
  if (previous.sa_sigaction == keymoat_signal_entry)
    previous = actions[number];
  if (action && install(number, action))
    return -1;
  if (old)
    *old = previous;
  return 0;
}

static sighandler_t set_handler(int number, sighandler_t handler, unsigned flags) {
  struct sigaction action = {.sa_handler = handler, .sa_flags = (int)flags}, old;
  return our_sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}

static sighandler_t our_signal(int number, sighandler_t handler) {
  return set_handler(number, handler, SA_RESTART);
}

// What `signal` means in a strictly conforming program.
static sighandler_t our_sysv_signal(int number, sighandler_t handler) {
  return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}

REPLACE(sigaction, our_sigaction);
REPLACE(signal, our_signal);
REPLACE(__sysv_signal, our_sysv_signal);

// Wraps the handlers that were installed before the runtime started, too.
void keymoat_start_signals(void) {
  if (dlsym(RTLD_DEFAULT, "sigaction") != (void *)our_sigaction) {
    keymoat_take_over("sigaction", (uintptr_t)our_sigaction);
    keymoat_take_over("signal", (uintptr_t)our_signal);
    keymoat_take_over("__sysv_signal", (uintptr_t)our_sysv_signal);
  }
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (__sigaction(number, NULL, &action) == 0 && action.sa_sigaction != keymoat_signal_entry &&
        (is_handler(&action) || number == SIGSEGV))
      install(number, &action);
  }
}

// The signal is blocked until the handler returns. Then it kills, with the fault's own context.
static void die_of_fault(void) {
  __sigaction(SIGSEGV, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
  (void)raise(SIGSEGV);
}

struct delivery {
  int number;
  siginfo_t *details;
  ucontext_t *context;
};

static uint32_t deliver(void *block) {
  const struct delivery *signal = block;
  const struct sigaction action = actions[signal->number];
  if (signal->number == SIGSEGV && action.sa_flags & SA_RESETHAND)
    actions[SIGSEGV].sa_handler = SIG_DFL;
  sigset_t mask;
  sigorset(&mask, &signal->context->uc_sigmask, &action.sa_mask);
  if (!(action.sa_flags & SA_NODEFER))
    sigaddset(&mask, signal->number);

  // Under mprotect, the signal may have come between opening the pages and switching stacks.
  const bool held_open = keymoat_thread.holds_open;
  if (held_open)
    keymoat_let_close();
  pthread_sigmask(SIG_SETMASK, &mask, &mask);
  action.sa_sigaction(signal->number, signal->details, signal->context);
  pthread_sigmask(SIG_SETMASK, &mask, NULL);
  if (held_open)
    keymoat_hold_open();
  return 0;
}

static void deliver_from_gate(int number, const siginfo_t *details, const ucontext_t *context) {
  struct keymoat_stacks saved;
  __keymoat_save_stacks(&saved);
  struct {
    struct delivery delivery;
    siginfo_t details;
    ucontext_t context;
  } *copy = __keymoat_ordinary_local(sizeof *copy, _Alignof(ucontext_t), 0);
  memset(copy, 0, sizeof *copy);
  copy->delivery = (struct delivery){number, &copy->details, &copy->context};
  copy->details = *details;
  memcpy(&copy->context.uc_sigmask, &context->uc_sigmask, NSIG / 8); // The kernel's set is short.
  copy->context.uc_mcontext.fpregs = &copy->context.__fpregs_mem;
  copy->context.uc_mcontext.gregs[REG_RIP] = context->uc_mcontext.gregs[REG_RIP];
  const bool stayed_open = keymoat_thread.stays_open;
  keymoat_thread.stays_open = false;
  __keymoat_leave(deliver, &copy->delivery, 0);
  keymoat_thread.stays_open = stayed_open;
  __keymoat_restore_stacks(&saved);
}

void keymoat_on_signal(int number, siginfo_t *details, void *context) {
  const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
  const bool is_fault = number == SIGSEGV && details->si_code > 0;
  if (is_fault && keymoat_pages_are_protected(details->si_addr) &&
      details->si_code == (keymoat_settings.key_bits ? SEGV_PKUERR : SEGV_ACCERR)) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    keymoat_report_blocked(details->si_addr, (const void *)registers[REG_RIP],
                           registers[REG_ERR] & PAGE_FAULT_IS_WRITE);
    die_of_fault();
  } else if (!is_handler(&actions[number])) {
    if (is_fault || (number == SIGSEGV && actions[number].sa_handler == SIG_DFL))
      die_of_fault();
  } else if (keymoat_on_protected_stack(context)) {
    deliver_from_gate(number, details, context);
  } else {
    deliver(&(struct delivery){number, details, context});
  }
}
