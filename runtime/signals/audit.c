// The log of an audit build.
//
// A record is a `write` to a descriptor that cannot exist, which `keymoat audit` sees as a tracer
// and answers. That works after `chroot`, and whatever files the program closes. With no tracer,
// the line goes to stderr. Its fields, between tabs: the format, the operation, the buffer's name,
// and the code addresses from the innermost frame outward.

#include "signals.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

enum { LOG_DESCRIPTOR = -0x6b6d, NAME_BITS = 16, MOST_NAME_BYTES = 512, MOST_STDERR_LINES = 256 };

// By a hash of the start. A later buffer in the same place, or with the same hash, replaces one.
static struct name {
  const void *start;
  size_t size, serial;
  const char *text;
} names[1 << NAME_BITS] LARGE;

void __keymoat_name(const void *start, size_t size, const char *name) {
  static atomic_size_t serial;
  size = !size && keymoat_in_heap(start) ? keymoat_heap_size(start) : size;
  names[(uintptr_t)start * 0x9e3779b97f4a7c15 >> (64 - NAME_BITS)] =
      (struct name){start, size, ++serial, name};
}

static const char *name_at(const void *address) {
  struct name latest = {0};
  for (const struct name *each = names; each < names + (1 << NAME_BITS); each++)
    if (lies_in(address, each->start, each->size) && each->serial > latest.serial)
      latest = *each;
  return latest.text;
}

static bool tell_tracer(const char *operation, const char *buffer, const struct calls *calls) {
  char record[MOST_NAME_BYTES + 64 + sizeof calls->frames / sizeof(void *) * sizeof(struct hex)];
  char *end = stpcpy(stpcpy(stpcpy(record, "1\t"), operation), "\t");
  end = buffer ? mempcpy(end, buffer, strnlen(buffer, MOST_NAME_BYTES)) : end;
  for (int i = 0; i < calls->count; i++) {
    const struct hex address = keymoat_hex((uintptr_t)calls->frames[i]);
    end = stpcpy(stpcpy(end, "\t"), address.text);
  }
  return keymoat_system_call(SYS_write, LOG_DESCRIPTOR, (long)record, end - record, 0, 0, 0) >= 0;
}

static bool is_new_place(const void *code) {
  static const void *_Atomic seen[MOST_STDERR_LINES];
  for (int i = 0; i < MOST_STDERR_LINES; i++) {
    const void *known = NULL;
    if (atomic_compare_exchange_strong(&seen[i], &known, code) || known == code)
      return !known;
  }
  return false;
}

void keymoat_log_access(const char *operation, const void *address, const ucontext_t *context) {
  struct calls calls;
  keymoat_find_calls(context, &calls);
  const char *buffer = name_at(address);
  if (!tell_tracer(operation, buffer, &calls) && is_new_place(calls.frames[0]))
    keymoat_report_access(*operation == 'w' ? "let through a write" : "let through a read", buffer,
                          address, calls.frames[0]);
}

void __keymoat_audit(const char *unused) {
  (void)unused;
  __keymoat_start();
  const struct calls unit = {{__builtin_return_address(0)}, 1};
  if (!tell_tracer("start", NULL, &unit) && !keymoat_settings.is_audited)
    keymoat_say("this is an audit build, which protects nothing; run it with `keymoat audit --`",
                NULL);
  keymoat_make_writable(&keymoat_settings);
  keymoat_prepare_steps();
  keymoat_settings.is_audited = true;
  keymoat_make_read_only(&keymoat_settings);
}

struct system_call {
  long number, arguments[6], result;
};

static uint32_t call_open(void *block) {
  struct system_call *call = block;
  const long *a = call->arguments;
  call->result = keymoat_system_call(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
  return 0;
}

// A system call on a closed buffer raises no signal, so the tracer sends one, with the call's
// number. If the call works with the key open, then it was the key that made it fail.
bool keymoat_retry_system_call(const struct signal *signal) {
  static const int registers[] = {REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9};
  if (!keymoat_settings.is_audited || signal->number != SIGTRAP ||
      signal->details->si_code != SI_QUEUE || signal->details->si_errno != EFAULT)
    return false;
  greg_t *saved = signal->context->uc_mcontext.gregs;
  if (saved[REG_RAX] != -EFAULT || saved[REG_RCX] != saved[REG_RIP] || keymoat_in_gate())
    return true;
  struct system_call call = {.number = signal->details->si_value.sival_int};
  const void *buffer = NULL;
  for (int i = 0; i < 6; i++) {
    call.arguments[i] = saved[registers[i]];
    if (!buffer && keymoat_pages_are_protected(pointer_in(signal->context, registers[i])))
      buffer = pointer_in(signal->context, registers[i]);
  }
  keymoat_set_mask(signal->context->uc_sigmask.__val[0]);
  keymoat_label everything = 0;
  for (unsigned number = 0; number < keymoat_labels.count; number++)
    everything = keymoat_join_labels(everything, label_with(number));
  __keymoat_enter(call_open, &call, everything);
  keymoat_set_mask(UINT64_MAX);
  saved[REG_RAX] = call.result;
  if (call.result != -EFAULT)
    keymoat_log_access("efault", buffer, signal->context);
  return true;
}
