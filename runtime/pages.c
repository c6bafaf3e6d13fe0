// The protected pages, and the mprotect back end, which opens all of them for all threads.

#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

struct span {
  char *start, *end;
  int permissions;
};

// The kernel allows a process about this many mappings.
enum { MOST_SPANS = 65536 };

static struct span spans[MOST_SPANS] LARGE;
static size_t span_count, holders;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t mask_before_lock;
static bool lock_masks;

// No signal handler runs while the lock is held. A seccomp filter may forbid masking them, though,
// and with protection keys a handler's gates do not need the lock.
static void lock_pages(void) {
  const bool masks = !keymoat_is_filtered || !keymoat_settings.key_bits;
  const uint64_t before = masks ? keymoat_set_mask(UINT64_MAX) : 0;
  pthread_mutex_lock(&mutex);
  mask_before_lock = before;
  lock_masks = masks;
}

static void unlock_pages(void) {
  const uint64_t before = mask_before_lock;
  const bool masks = lock_masks;
  pthread_mutex_unlock(&mutex);
  if (masks)
    keymoat_set_mask(before);
}

// A mapping keeps its key when its permissions change.
static int apply(struct span span) {
  const bool is_open = keymoat_settings.key_bits || holders;
  return mprotect(span.start, span.end - span.start, is_open ? span.permissions : PROT_NONE);
}

static void apply_all(void) {
  for (size_t i = 0; i < span_count; i++)
    if (apply(spans[i]))
      keymoat_die("cannot open or close protected memory");
}

void keymoat_keep_out_of_swap(void *start, size_t size) {
  static atomic_flag warned = ATOMIC_FLAG_INIT;
  const bool is_locked = !keymoat_is_filtered && mlock2(start, size, MLOCK_ONFAULT) == 0;
  if (!is_locked && !atomic_flag_test_and_set(&warned))
    keymoat_say("cannot lock all protected memory, so secrets may be swapped out; ",
                keymoat_is_filtered ? "a seccomp filter may forbid it"
                                    : "raise the limit (ulimit -l)",
                NULL);
}

static void keep_out_of_swap(struct span span) {
  if (span.permissions != PROT_NONE)
    keymoat_keep_out_of_swap(span.start, span.end - span.start);
}

static void cut_out(struct span gap) {
  for (size_t i = span_count; i-- > 0;) {
    const struct span old = spans[i];
    if (old.end <= gap.start || gap.end <= old.start)
      continue;
    spans[i] = spans[--span_count];
    if (old.start < gap.start)
      spans[span_count++] = (struct span){old.start, gap.start, old.permissions};
    if (gap.end < old.end && span_count < MOST_SPANS)
      spans[span_count++] = (struct span){gap.end, old.end, old.permissions};
  }
}

static void record(struct span new) {
  cut_out(new);
  for (struct span *old = spans; old < spans + span_count; old++) {
    if (old->permissions == new.permissions && old->end == new.start) {
      old->end = new.end;
      return;
    }
    if (old->permissions == new.permissions && old->start == new.end) {
      old->start = new.start;
      return;
    }
  }
  spans[span_count++] = new;
}

bool keymoat_claim_pages(void *start, size_t size) {
  return pkey_mprotect(start, size, PROT_NONE, keymoat_settings.key) == 0 &&
         madvise(start, size, MADV_DONTDUMP) == 0;
}

static char *map_and_claim(size_t size) {
  char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start != MAP_FAILED && !keymoat_claim_pages(start, size)) {
    munmap(start, size);
    return NULL;
  }
  return start == MAP_FAILED ? NULL : start;
}

// A seccomp filter may forbid `pkey_mprotect` by now. The copy of a mapping has its key.
char *keymoat_new_pages(size_t size) {
  const int saved_errno = errno;
  char *copy =
      mremap(keymoat_settings.keyed_page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, NULL);
  char *start = copy == MAP_FAILED ? map_and_claim(size) : mremap(copy, PAGE, size, MREMAP_MAYMOVE);
  if (start == MAP_FAILED)
    munmap(copy, PAGE);
  errno = saved_errno;
  return start == MAP_FAILED ? NULL : start;
}

bool keymoat_use_pages(void *start, size_t size, int permissions) {
  const struct span span = {start, (char *)start + round_up(size, PAGE), permissions};
  const int saved_errno = errno;
  lock_pages();
  errno = ENOMEM;
  const bool done = span_count + 2 < MOST_SPANS && apply(span) == 0 &&
                    keymoat_map_pages(span.start, span.end, true);
  if (done) {
    keep_out_of_swap(span);
    record(span);
    errno = saved_errno;
  }
  unlock_pages();
  return done;
}

void *keymoat_count_as_protected(void *start, size_t size) {
  lock_pages();
  if (start && !keymoat_map_pages(start, (char *)start + size + PAGE - 1, true))
    keymoat_die("cannot keep track of a domain's pages");
  unlock_pages();
  return start;
}

static void hold(bool is_open) {
  if (keymoat_thread.holds_open == is_open)
    return;
  lock_pages();
  keymoat_thread.holds_open = is_open;
  if (is_open)
    keymoat_count_gate();
  if (is_open ? holders++ == 0 : --holders == 0)
    apply_all();
  unlock_pages();
}

void keymoat_hold_open(void) { hold(true); }
void keymoat_let_close(void) { hold(false); }

// A child has one thread, and none of its parent's memory locks.
static void in_child(void) {
  const int saved_errno = errno;
  holders = keymoat_thread.holds_open;
  if (!keymoat_settings.key_bits)
    apply_all();
  for (size_t i = 0; i < span_count; i++)
    keep_out_of_swap(spans[i]);
  errno = saved_errno;
  unlock_pages();
}

void keymoat_start_pages(void) {
  keymoat_settings.keyed_page = map_and_claim(PAGE);
  if (!keymoat_settings.keyed_page)
    keymoat_die("cannot protect memory");
  // jemalloc takes this lock while it holds its own, so its handlers must be registered later.
  if ((errno = pthread_atfork(lock_pages, unlock_pages, in_child)))
    keymoat_die("cannot watch for forks");
}

int __keymoat_munmap(void *start, size_t size) {
  const struct span span = {start, (char *)start + round_up(size, PAGE), PROT_NONE};
  lock_pages();
  const int result = munmap(start, size);
  if (result == 0) {
    cut_out(span);
    keymoat_map_pages(span.start, span.end, false);
  }
  unlock_pages();
  return result;
}
