// A seccomp filter kills a process for system calls that its author did not foresee. So when the
// program asks for one, the runtime first makes ready all that a small process needs. From then on
// it makes only calls that libc makes for the same purpose, such as `mprotect` for a new thread.

#include "libc.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SPARE_HEAP = 2 << 20, SPARE_LOCALS = 256 << 10, SPARE_MAPPINGS = 256 << 10 };

static void prepare_for_filter(void) {
  if (!keymoat_settings.has_started || keymoat_is_filtered)
    return;
  for (unsigned number = 0; number < keymoat_labels.count; number++) {
    keymoat_prepare_locals(SPARE_LOCALS, label_with(number));
    keymoat_prepare_heap(SPARE_HEAP, label_with(number));
    keymoat_prepare_mappings(SPARE_MAPPINGS, label_with(number));
  }
  keymoat_prepare_scratch();
  keymoat_settle_stacks();
  keymoat_is_filtered = true;
}

REPLACE(prctl, our_prctl);
REPLACE(syscall, our_syscall);

// A call with no filter only asks what the kernel supports.
static bool adds_filter(long number, const long *a) {
  return a[2] && ((number == SYS_prctl && (int)a[0] == PR_SET_SECCOMP) ||
                  (number == SYS_seccomp && (int)a[0] == SECCOMP_SET_MODE_FILTER));
}

static bool asks_for_strict_mode(long number, const long *a) {
  return (number == SYS_prctl && (int)a[0] == PR_SET_SECCOMP && a[1] == SECCOMP_MODE_STRICT) ||
         (number == SYS_seccomp && (int)a[0] == SECCOMP_SET_MODE_STRICT && !a[1] && !a[2]);
}

// True if it has made the call.
static bool meet_filter(long number, const long *a, long *result) {
  if (keymoat_seals() && asks_for_strict_mode(number, a))
    keymoat_refuse("seccomp's strict mode forbids the system calls ", "that sealing needs");
  if (!adds_filter(number, a))
    return false;
  prepare_for_filter();
  if (!keymoat_seals())
    return false;
  *result = as_libc(keymoat_add_sealed_filter(number, a));
  return true;
}

static int our_prctl(int option, ...) {
  long a[5] = {option};
  va_list more;
  va_start(more, option);
  for (int i = 1; i < 5; i++)
    a[i] = va_arg(more, long);
  va_end(more);
  long result = 0;
  if (meet_filter(SYS_prctl, a, &result))
    return (int)result;
  return NEXT(prctl)(option, a[1], a[2], a[3], a[4]);
}

static long our_syscall(long number, ...) {
  long a[6];
  va_list more;
  va_start(more, number);
  for (int i = 0; i < 6; i++)
    a[i] = va_arg(more, long);
  va_end(more);
  if (number == SYS_close_range && keymoat_settings.codec == CODEC_ENCRYPT)
    return keymoat_close_range(a[0], a[1], (int)a[2]);
  long result = 0;
  if (meet_filter(number, a, &result) || keymoat_take_precaution(number, a, &result) ||
      (keymoat_seals() && keymoat_call_sealed(number, a, &result)))
    return result;
  return NEXT(syscall)(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}
