// Accesses to protected memory by closed code, or by another domain's. They are fatal, unless the
// link asked for an audit or granted a library access. Then the one instruction runs again with all
// keys open, under the trap flag, and the trap closes them.

#include "signals.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <string.h>

enum { PAGE_FAULT_IS_WRITE = 0x2, TRAP_FLAG = 0x100 };

// The instruction that this thread is being let through, and what the thread had before.
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
  bool is_under_way;
  label_set held;
  uint64_t mask;
} step;

static bool is_write(const struct signal *signal) {
  return signal->context->uc_mcontext.gregs[REG_ERR] & PAGE_FAULT_IS_WRITE;
}

bool keymoat_is_blocked(const struct signal *signal) {
  const void *address = signal->details->si_addr;
  return signal->number == SIGSEGV && keymoat_pages_are_protected(address) &&
         keymoat_was_closed(keymoat_label_at(address), signal->details);
}

// `name` may leave out the version at the end.
static bool is_in_library(void *code, const char *name) {
  struct dl_find_object found;
  if (_dl_find_object(code, &found))
    return false;
  const char *file = basename(found.dlfo_link_map->l_name);
  const size_t length = strlen(name);
  return strncmp(file, name, length) == 0 && (!file[length] || file[length] == '.');
}

void keymoat_report_blocked(const struct signal *signal) {
  char *code = pointer_in(signal->context, REG_RIP);
  keymoat_report_access(is_write(signal) ? "blocked a write" : "blocked a read", NULL,
                        signal->details->si_addr, code);
  // An allocator looks at the header before a block.
  if (!keymoat_settings.comes_first && is_in_library(code, LIBC_SO))
    keymoat_say("if the program frees a block of a hardened library, it needs the runtime ",
                "preloaded: start it with `keymoat run --`", NULL);
}

void keymoat_find_calls(const ucontext_t *context, struct calls *calls) {
  const int count = backtrace(calls->frames, sizeof calls->frames / sizeof *calls->frames);
  int first = 0;
  while (first < count && calls->frames[first] != pointer_in(context, REG_RIP))
    first++;
  calls->count = first < count ? count - first : 1;
  for (int i = 1; i < calls->count; i++)
    calls->frames[i] = calls->frames[first + i];
  calls->frames[0] = pointer_in(context, REG_RIP);
}

// What libc does on a library's behalf counts as the library's.
static bool is_granted(const ucontext_t *context) {
  struct calls calls = {{pointer_in(context, REG_RIP)}, 1};
  if (is_in_library(calls.frames[0], LIBC_SO))
    keymoat_find_calls(context, &calls);
  int at = 0;
  while (at < calls.count - 1 && is_in_library(calls.frames[at], LIBC_SO))
    at++;
  for (int i = 0; i < MOST_GRANTS && keymoat_settings.grants[i]; i++)
    if (is_in_library(calls.frames[at], keymoat_settings.grants[i]))
      return true;
  return false;
}

void keymoat_prepare_steps(void) {
  void *frame = NULL;
  backtrace(&frame, 1); // Its first call loads the unwinder, which a handler cannot do.
  keymoat_locate_saved_rights();
}

void __keymoat_grant(const char *library) {
  __keymoat_start();
  int at = 0;
  while (at < MOST_GRANTS && keymoat_settings.grants[at] &&
         strcmp(keymoat_settings.grants[at], library) != 0)
    at++;
  if (at == MOST_GRANTS) {
    errno = E2BIG;
    keymoat_die("more than 16 libraries are granted access");
  }
  keymoat_make_writable(&keymoat_settings);
  keymoat_prepare_steps();
  keymoat_settings.grants[at] = library;
  keymoat_make_read_only(&keymoat_settings);
}

static bool interrupted_gate(const ucontext_t *context) {
  return keymoat_on_protected_stack(pointer_in(context, REG_RSP));
}

// Opens all labels, or puts back what was open before.
static void set_access(ucontext_t *context, bool is_open) {
  const uint32_t bits = keymoat_labels.key_bits;
  const uint32_t closed =
      interrupted_gate(context) ? keymoat_thread.stacks->other_bits : UINT32_MAX;
  if (bits)
    keymoat_change_saved_rights(context, ~bits, is_open ? 0 : bits & closed);
  if (is_open)
    step.held = keymoat_held;
  if (keymoat_labels.lack_keys)
    keymoat_hold(is_open ? UINT64_MAX : step.held);
}

// No handler may run during a step, except for what the instruction itself raises.
static void set_stepping(ucontext_t *context, bool is_on) {
  const uint64_t faults = signal_bit(SIGSEGV) | signal_bit(SIGBUS) | signal_bit(SIGFPE) |
                          signal_bit(SIGILL) | signal_bit(SIGTRAP);
  unsigned long *mask = &context->uc_sigmask.__val[0];
  if (is_on)
    step.mask = *mask;
  *mask = is_on ? ~faults : step.mask;
  context->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
  context->uc_mcontext.gregs[REG_EFL] |= is_on ? TRAP_FLAG : 0;
  step.is_under_way = is_on;
  set_access(context, is_on);
}

bool keymoat_step(const struct signal *signal) {
  if (step.is_under_way) {
    set_stepping(signal->context, false);
    return signal->number == SIGTRAP;
  }
  if (!keymoat_is_blocked(signal))
    return false;
  if (interrupted_gate(signal->context)) {
    const struct stacks *stacks = keymoat_thread.stacks;
    if (!keymoat_settings.is_audited ||
        includes(stacks->opens, keymoat_label_at(signal->details->si_addr)))
      return false;
    if (keymoat_uses_keys()) // The gate's frames are to be logged.
      keymoat_change_rights(stacks->other_bits, 0);
  }
  if (!keymoat_settings.grants[0] || !is_granted(signal->context)) {
    if (!keymoat_settings.is_audited)
      return false;
    keymoat_log_access(is_write(signal) ? "write" : "read", signal->details->si_addr,
                       signal->context);
  }
  set_stepping(signal->context, true);
  return true;
}
