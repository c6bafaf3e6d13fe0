// The runtime reserves far more addresses than it uses. A process that then limits its own address
// space would be over the limit at once, so the reserves shrink first. And a stack must not need to
// grow past a limit.

#include "libc.h"

#include <sys/resource.h>
#include <unistd.h>

enum { HEAP_SHARE = 4, SHADOWS_SHARE = 16 };

REPLACE(setrlimit, our_setrlimit);
REPLACE(setrlimit64, our_setrlimit64);
REPLACE(prlimit, our_prlimit);
REPLACE(prlimit64, our_prlimit64);

static void fit_in(pid_t process, __rlimit_resource_t resource, rlim_t limit) {
  if (limit == RLIM_INFINITY || !keymoat_settings.has_started || (process && process != getpid()))
    return;
  if (resource == RLIMIT_AS || (resource == RLIMIT_STACK && limit < keymoat_settings.stack_size) ||
      (resource == RLIMIT_MEMLOCK && keymoat_stacks_may_grow() &&
       limit < keymoat_limit_on(resource)))
    keymoat_settle_stacks();
  if (resource != RLIMIT_AS)
    return;
  keymoat_note_address_limit(limit);
  keymoat_trim_locals(keymoat_room_for_locals());
  keymoat_trim_heap(limit / HEAP_SHARE);
  keymoat_trim_shadows(limit / SHADOWS_SHARE);
}

static int after_change(__rlimit_resource_t resource, int result) {
  if (resource == RLIMIT_CORE)
    keymoat_forbid_core_files();
  return result;
}

static int our_setrlimit(__rlimit_resource_t resource, const struct rlimit *limit) {
  fit_in(0, resource, limit->rlim_cur);
  return after_change(resource, NEXT(setrlimit)(resource, limit));
}

static int our_setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit) {
  fit_in(0, resource, limit->rlim_cur);
  return after_change(resource, NEXT(setrlimit64)(resource, limit));
}

static int our_prlimit(pid_t process, __rlimit_resource_t resource, const struct rlimit *limit,
                       struct rlimit *old) {
  fit_in(process, resource, limit ? limit->rlim_cur : RLIM_INFINITY);
  return after_change(resource, NEXT(prlimit)(process, resource, limit, old));
}

static int our_prlimit64(pid_t process, __rlimit_resource_t resource, const struct rlimit64 *limit,
                         struct rlimit64 *old) {
  fit_in(process, resource, limit ? limit->rlim_cur : RLIM_INFINITY);
  return after_change(resource, NEXT(prlimit64)(process, resource, limit, old));
}
