// The kernel finds a futex that may be shared by its page, and does not look at secret pages. So
// waiters wait on an ordinary word in its place, and all wake for each waking, as they may.
// This runs in place of a system call, on the caller's stack.

#include "signals.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>

KEEPS_VECTORS long keymoat_use_shared_futex(const long *a) {
  const volatile int *word = (const int *)a[0]; // NOLINT(performance-no-int-to-ptr)
  atomic_int *wakings = keymoat_wakings_for((const void *)word);
  const int operation = (int)a[1] & FUTEX_CMD_MASK, before = *wakings;
  if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET) {
    ++*wakings;
    const long woken = keymoat_system_call(SYS_futex, (long)wakings, a[1], INT_MAX, 0, 0, a[5]);
    return woken < (int)a[2] ? woken : (int)a[2];
  }
  if (operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET)
    STOP_SEALED("a lock that is shared and inherits priority cannot lie in sealed memory");
  if (*word != (int)a[2])
    return -EAGAIN;
  const long result = keymoat_system_call(SYS_futex, (long)wakings, a[1], before, a[3], 0, a[5]);
  return result == -EAGAIN ? 0 : result;
}
