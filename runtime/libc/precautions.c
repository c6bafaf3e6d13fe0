// What a careful program does to its own memory: it locks it, unlocks it, and keeps it out of core
// files or lets it back in. Protected pages have had the first and the third already, and hold
// other secrets too. So these calls succeed as they would have, and leave those pages as they are.

#include "libc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

// Everything here returns a negated errno on failure.
static long ask_kernel(long number, const char *start, size_t size, long more) {
  return keymoat_system_call(number, (long)start, (long)size, more, 0, 0, 0);
}

// The kernel does not drop pages that are locked.
static long drop(const char *start, size_t size, int advice) {
  enum { DONTNEED_EVEN_IF_LOCKED = 24 };
  if (keymoat_is_filtered)
    return ask_kernel(SYS_madvise, start, size,
                      advice == MADV_REMOVE ? advice : DONTNEED_EVEN_IF_LOCKED);
  ask_kernel(SYS_munlock, start, size, 0);
  const long result = ask_kernel(SYS_madvise, start, size, advice);
  keymoat_keep_out_of_swap((char *)start, size);
  return result;
}

static long advise_protected(const char *start, size_t size, int advice) {
  if (keymoat_seals()) {
    if (advice == MADV_DONTFORK)
      keymoat_expect_gaps_in_children();
    keymoat_advise_sealable((char *)start, size, advice);
    return 0;
  }
  if (keymoat_settings.codec) {
    advice = advice == MADV_FREE ? MADV_DONTNEED : advice;
    const long failure = keymoat_advise_nonces((char *)start, size, advice);
    if (failure)
      return failure;
  }
  switch (advice) {
  case MADV_DODUMP:
  case MADV_MERGEABLE:
  case MADV_COLD:
  case MADV_PAGEOUT:
  case MADV_POPULATE_READ:
  case MADV_POPULATE_WRITE:
    return 0;
  case MADV_DONTNEED:
  case MADV_FREE:
  case MADV_REMOVE:
    return drop(start, size, advice);
  case MADV_DONTFORK:
    keymoat_expect_gaps_in_children();
    break;
  default:
    break;
  }
  return ask_kernel(SYS_madvise, start, size, advice);
}

// A plain `mlock` reads each page in, which a closed key forbids.
static long on_protected(long number, const char *start, size_t size, long more) {
  if (number == SYS_madvise)
    return advise_protected(start, size, (int)more);
  if (number == SYS_munlock || keymoat_has_locked_everything() || keymoat_is_filtered)
    return 0;
  return ask_kernel(SYS_mlock2, start, size, MLOCK_ONFAULT);
}

static const char *end_of_run(const char *start, const char *end, bool (*test)(const void *)) {
  const char *page = start + PAGE;
  while (page < end && test(page) == test(start))
    page += PAGE;
  return page;
}

static bool holds_secrets(const void *page) {
  return keymoat_pages_are_protected(page) || keymoat_is_sealable(page);
}

static long on_range(long number, const char *start, size_t size, long more) {
  const uintptr_t first = (uintptr_t)start, last = first + size;
  if (last <= first || last >> LEAF_SHIFT >= LEAVES ||
      (!keymoat_is_sealable(start) &&
       (last <= __keymoat_protected_span.start || first >= __keymoat_protected_span.end)) ||
      (number == SYS_madvise && first % PAGE))
    return ask_kernel(number, start, size, more);
  long result = 0;
  for (const char *run = start - first % PAGE, *end = NULL; !result && run < start + size;
       run = end) {
    end = end_of_run(run, start + size, holds_secrets);
    result = (holds_secrets(run) ? on_protected : ask_kernel)(number, run, end - run, more);
  }
  return result;
}

static bool is_the_programs(const void *page) {
  return !keymoat_is_own(page) && !holds_secrets(page);
}

// Returns the size of the program's accessible mappings, and locks them unless `flags` is 0.
static long walk_mappings(FILE *maps, int flags) {
  char *line = NULL;
  long total = fseek(maps, 0, SEEK_SET) ? -errno : 0;
  for (size_t room = 0; total >= 0 && getline(&line, &room, maps) > 0;) {
    void *start = NULL, *end = NULL;
    char access[4];
    // NOLINTNEXTLINE(cert-err34-c): the kernel wrote the line.
    if (sscanf(line, "%p-%p %3s", &start, &end, access) != 3 || strcmp(access, "---") == 0 ||
        strstr(line, " [v"))
      continue;
    for (const char *run = start, *next = NULL; total >= 0 && run < (char *)end; run = next) {
      next = end_of_run(run, end, is_the_programs);
      const size_t size = is_the_programs(run) ? next - run : 0;
      const long failure = flags && size ? ask_kernel(SYS_mlock2, run, size, MLOCK_ONFAULT) : 0;
      if (flags && size && !(flags & MCL_ONFAULT))
        ask_kernel(SYS_mlock, run, size, 0); // `mlockall` ignores pages that cannot be read in.
      total = failure ? failure : total + (long)size;
    }
  }
  free(line);
  return total;
}

static long unlock_all(void) {
  const long result = ask_kernel(SYS_munlockall, NULL, 0, 0);
  keymoat_locks_future = false;
  if (keymoat_settings.has_started) {
    keymoat_lock_again();
    keymoat_lock_domains_again();
  }
  return result;
}

// The kernel would count all that the runtime has reserved. A program that is too large even
// without that gets the kernel's own answer.
static long lock_all(int flags) {
  struct rlimit limit;
  const bool is_ours = keymoat_settings.has_started && !keymoat_is_filtered &&
                       flags & MCL_CURRENT && !(flags & ~(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT));
  FILE *maps = is_ours ? fopen("/proc/self/maps", "re") : NULL;
  long result = 0;
  if (maps && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 &&
      (rlim_t)walk_mappings(maps, 0) <= limit.rlim_cur) {
    if (keymoat_locks_future && !(flags & MCL_FUTURE))
      unlock_all();
    result = walk_mappings(maps, flags);
    if (result >= 0 && flags & MCL_FUTURE)
      result = keymoat_system_call(SYS_mlockall, flags & ~MCL_CURRENT, 0, 0, 0, 0, 0);
  } else {
    result = keymoat_system_call(SYS_mlockall, flags, 0, 0, 0, 0, 0);
  }
  if (maps)
    (void)fclose(maps);
  if (result >= 0)
    keymoat_locks_future = flags & MCL_FUTURE;
  return result < 0 ? result : 0;
}

static int finish(long result) { return as_libc(result) < 0 ? -1 : 0; }

REPLACE(mlock, our_mlock);
REPLACE(mlock2, our_mlock2);
REPLACE(munlock, our_munlock);
REPLACE(madvise, our_madvise);
REPLACE(mlockall, our_mlockall);
REPLACE(munlockall, our_munlockall);

static int our_mlock(const void *start, size_t size) {
  return finish(on_range(SYS_mlock, start, size, 0));
}

static int our_mlock2(const void *start, size_t size, unsigned flags) {
  return finish(on_range(flags ? SYS_mlock2 : SYS_mlock, start, size, flags));
}

static int our_munlock(const void *start, size_t size) {
  return finish(on_range(SYS_munlock, start, size, 0));
}

static int our_madvise(void *start, size_t size, int advice) {
  return finish(on_range(SYS_madvise, start, size, advice));
}

static int our_mlockall(int flags) { return finish(lock_all(flags)); }
static int our_munlockall(void) { return finish(unlock_all()); }

bool keymoat_take_precaution(long number, const long *arguments, long *result) {
  const char *start = (const char *)arguments[0]; // NOLINT(performance-no-int-to-ptr)
  if (number == SYS_mlock || number == SYS_mlock2 || number == SYS_munlock || number == SYS_madvise)
    *result = finish(on_range(number, start, arguments[1], arguments[2]));
  else if (number == SYS_mlockall || number == SYS_munlockall)
    *result = finish(number == SYS_mlockall ? lock_all((int)arguments[0]) : unlock_all());
  else
    return false;
  return true;
}
