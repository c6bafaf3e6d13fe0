// The program's signal handlers. The kernel is given keymoat_signal_entry in place of each, and in
// place of each default action that writes a core file. delivery.c does the rest.

#include "signals.h"

#include <string.h>
#include <sys/syscall.h>

// glibc's own `sigaction`, and a name of `signal` that its headers no longer declare.
int __sigaction(int number, const struct sigaction *action, struct sigaction *old);
sighandler_t bsd_signal(int number, sighandler_t handler);

struct sigaction keymoat_actions[NSIG];

bool keymoat_dumps_core(int number) {
  static const int all[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,
                            SIGFPE,  SIGSEGV, SIGXCPU, SIGXFSZ, SIGSYS};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++)
    if (all[i] == number)
      return true;
  return false;
}

void keymoat_restore_default(int number) {
  __sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

// A blocked access is reported, and a step ends, even if the program ignores those signals.
static bool needs_entry(int number, const struct sigaction *action) {
  if (number == SIGSEGV || number == SIGTRAP || (number == SIGSYS && keymoat_seals()))
    return true;
  return action->sa_handler == SIG_DFL ? keymoat_dumps_core(number) : action->sa_handler != SIG_IGN;
}

bool keymoat_wants_alternate_stack(int number) {
  const struct sigaction *action = &keymoat_actions[number];
  if (number == SIGNAL_CANCEL || number == SIGNAL_SET_ID)
    return keymoat_alternate_signals & signal_bit(number);
  return number == SIGSEGV || (action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN &&
                               action->sa_flags & SA_ONSTACK);
}

// In a sealed process, paging.c chooses the stack.
static unsigned stack_flag_for(int number) {
  return keymoat_seals() || keymoat_wants_alternate_stack(number) ? SA_ONSTACK : 0;
}

struct kernel_action {
  void (*handler)(int, siginfo_t *, void *);
  unsigned long flags;
  void (*restorer)(void);
  uint64_t mask;
};

// glibc asks for the alternate stack in every process, for the sake of those that have small
// stacks. Those ask for it themselves too, and the others are spared its cost.
static bool wrap_hidden(int number) {
  struct kernel_action now = {0};
  keymoat_system_call(SYS_rt_sigaction, number, 0, (long)&now, sizeof now.mask, 0, 0);
  if ((uintptr_t)now.handler <= (uintptr_t)SIG_IGN)
    return false;
  if (now.handler != keymoat_signal_entry)
    keymoat_actions[number] =
        (struct sigaction){.sa_sigaction = now.handler, .sa_flags = (int)now.flags};
  const unsigned long flags = (now.flags & ~SA_ONSTACK) | stack_flag_for(number);
  const struct kernel_action ours = {keymoat_signal_entry, flags, now.restorer, UINT64_MAX};
  return keymoat_system_call(SYS_rt_sigaction, number, (long)&ours, 0, sizeof ours.mask, 0, 0) == 0;
}

static bool is_fault(int number) {
  const uint64_t faults = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGFPE) |
                          signal_bit(SIGILL) | signal_bit(SIGTRAP) | signal_bit(SIGSYS) |
                          signal_bit(SIGABRT);
  return faults & signal_bit(number);
}

static void expect_on_alternate_stack(int number) {
  if (is_fault(number))
    return;
  keymoat_enters_slowly = true;
  if (!atomic_fetch_or(&keymoat_alternate_signals, signal_bit(number) | signal_bit(SIGNAL_SET_ID)))
    wrap_hidden(SIGNAL_SET_ID);
}

static int install(int number, const struct sigaction *action) {
  if (!needs_entry(number, action))
    return __sigaction(number, action, NULL);
  const bool has_handler = action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
  const bool wants_alternate = has_handler && action->sa_flags & SA_ONSTACK;
  if (has_handler && !is_fault(number))
    keymoat_coding.blocked |= signal_bit(number);
  if (wants_alternate)
    expect_on_alternate_stack(number);
  keymoat_actions[number] = *action;
  unsigned flags = (action->sa_flags & ~SA_ONSTACK) | SA_SIGINFO | stack_flag_for(number);
  flags &= keymoat_dumps_core(number) ? ~SA_RESETHAND : ~0U;
  struct sigaction ours = {.sa_sigaction = keymoat_signal_entry, .sa_flags = (int)flags};
  memset(&ours.sa_mask, UINT8_MAX, sizeof ours.sa_mask);
  return __sigaction(number, &ours, NULL);
}

REPLACE(sigaction, our_sigaction);
REPLACE(signal, our_signal);
REPLACE(bsd_signal, our_signal);
REPLACE(ssignal, our_signal);
REPLACE(sysv_signal, our_sysv_signal);
REPLACE(__sysv_signal, our_sysv_signal);

static int our_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  struct sigaction previous;
  if (__sigaction(number, NULL, &previous))
    return -1;
  if (previous.sa_sigaction == keymoat_signal_entry)
    previous = keymoat_actions[number];
  // Code that got past the runtime may have seen the entry, and be putting it back.
  const bool is_entry = action && action->sa_sigaction == keymoat_signal_entry;
  if (action && install(number, is_entry ? &keymoat_actions[number] : action))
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

// glibc installs each of its own handlers once, when it first needs it.
static void wrap_glibc_handlers(void) {
  static atomic_bool has_cancel, has_set_id;
  if (!has_cancel && wrap_hidden(SIGNAL_CANCEL))
    has_cancel = true;
  if (!has_set_id && wrap_hidden(SIGNAL_SET_ID))
    has_set_id = true;
}

void keymoat_wrap_glibc_handlers(void) {
  if (keymoat_settings.has_started)
    wrap_glibc_handlers();
}

// Wraps the handlers that were installed before the runtime started, too.
static void start(void) {
  for (int number = 1; number < NSIG; number++) {
    struct sigaction action;
    if (__sigaction(number, NULL, &action) == 0 && action.sa_sigaction != keymoat_signal_entry &&
        needs_entry(number, &action))
      install(number, &action);
  }
  wrap_glibc_handlers();
}

static void attach_thread(void) {
  wrap_glibc_handlers();
  keymoat_add_signal_stack();
  keymoat_yield_to_crash();
}

LAYER(SIGNALS, [ON_START] = start, [ON_FIRST_GATE] = attach_thread,
      [ON_THREAD_END] = keymoat_remove_signal_stack);
