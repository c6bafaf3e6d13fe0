// The protected pages; and mprotect, which opens those of a label with no key for all threads.

#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

struct span {
  char *start, *end;
  int permissions;
  keymoat_label label;
};

// The kernel allows a process about this many mappings.
enum { MOST_SPANS = 65536 };

static struct span spans[MOST_SPANS] LARGE;
static size_t span_count, holders[MOST_LABELS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t mask_before_lock;
static bool lock_masks;

// No signal handler runs while the lock is held. A seccomp filter may forbid masking them, though,
// and with protection keys a handler's gates do not need the lock.
void keymoat_lock_pages(void) {
  const bool masks = !keymoat_is_filtered || keymoat_labels.lack_keys;
  const uint64_t before = masks ? keymoat_set_mask(UINT64_MAX) : 0;
  pthread_mutex_lock(&mutex);
  mask_before_lock = before;
  lock_masks = masks;
}

void keymoat_unlock_pages(void) {
  const uint64_t before = mask_before_lock;
  const bool masks = lock_masks;
  pthread_mutex_unlock(&mutex);
  if (masks)
    keymoat_set_mask(before);
}

// A mapping keeps its key when its permissions change.
static int apply(struct span span) {
  const bool is_open = keymoat_about(span.label)->key >= 0 || holders[number_of(span.label)];
  return mprotect(span.start, span.end - span.start, is_open ? span.permissions : PROT_NONE);
}

static void apply_to(label_set labels) {
  for (size_t i = 0; labels && i < span_count; i++)
    if (includes(labels, spans[i].label) && keymoat_about(spans[i].label)->key < 0 &&
        apply(spans[i]))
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
      spans[span_count++] = (struct span){old.start, gap.start, old.permissions, old.label};
    if (gap.end < old.end && span_count < MOST_SPANS)
      spans[span_count++] = (struct span){gap.end, old.end, old.permissions, old.label};
  }
}

static void record(struct span new) {
  cut_out(new);
  for (struct span *old = spans; old < spans + span_count; old++) {
    if (old->permissions != new.permissions || old->label != new.label)
      continue;
    if (old->end == new.start) {
      old->end = new.end;
      return;
    }
    if (old->start == new.end) {
      old->start = new.start;
      return;
    }
  }
  spans[span_count++] = new;
}

bool keymoat_claim_pages(void *start, size_t size, int key) {
  return pkey_mprotect(start, size, PROT_NONE, key) == 0 &&
         madvise(start, size, MADV_DONTDUMP) == 0;
}

char *keymoat_map_and_claim(size_t size, int key) {
  char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start != MAP_FAILED && !keymoat_claim_pages(start, size, key)) {
    munmap(start, size);
    return NULL;
  }
  return start == MAP_FAILED ? NULL : start;
}

// A seccomp filter may forbid `pkey_mprotect` by now. The copy of a mapping has its key.
char *keymoat_new_pages(char *place, size_t size, keymoat_label label) {
  const int saved_errno = errno;
  const struct label *about = keymoat_about(label);
  char *copy = mremap(about->keyed_page, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_DONTUNMAP, place);
  char *start = copy == MAP_FAILED ? keymoat_map_and_claim(size, about->key)
                                   : mremap(copy, PAGE, size, MREMAP_MAYMOVE);
  if (start == MAP_FAILED)
    munmap(copy, PAGE);
  errno = saved_errno;
  return start == MAP_FAILED ? NULL : start;
}

bool keymoat_relabel_pages(void *start, size_t size, keymoat_label label) {
  if (!label)
    return true;
  if (!keymoat_is_filtered)
    return keymoat_claim_pages(start, size, keymoat_about(label)->key);
  char *fresh = keymoat_new_pages(NULL, size, label);
  return fresh && mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
}

bool keymoat_use_pages(void *start, size_t size, int permissions, keymoat_label label) {
  const struct span span = {start, (char *)start + round_up(size, PAGE), permissions, label};
  const int saved_errno = errno;
  keymoat_lock_pages();
  errno = ENOMEM;
  const bool done = span_count + 2 < MOST_SPANS && apply(span) == 0 &&
                    keymoat_map_pages(span.start, span.end, label);
  if (done) {
    keep_out_of_swap(span);
    record(span);
    errno = saved_errno;
  }
  keymoat_unlock_pages();
  return done;
}

void *keymoat_count_as_protected(void *start, size_t size) {
  keymoat_lock_pages();
  if (start && !keymoat_map_pages(start, (char *)start + size + PAGE - 1, 0))
    keymoat_die("cannot keep track of a domain's pages");
  keymoat_unlock_pages();
  return start;
}

void keymoat_hold(label_set labels) {
  if (keymoat_thread.held == labels)
    return;
  keymoat_lock_pages();
  label_set changed = 0;
  for (label_set rest = labels ^ keymoat_thread.held; rest; rest &= rest - 1) {
    const unsigned number = __builtin_ctzl(rest);
    if (labels >> number & 1 ? holders[number]++ == 0 : --holders[number] == 0)
      changed |= rest & -rest;
  }
  keymoat_thread.held = labels;
  if (labels)
    keymoat_count_gate(labels);
  apply_to(changed);
  keymoat_unlock_pages();
}

void keymoat_hold_open(void) { keymoat_hold(keymoat_thread.stacks->opens); }

void keymoat_let_close(void) {
  if (keymoat_thread.held)
    keymoat_hold(0);
}

// A child has one thread, and none of its parent's memory locks.
static void in_child(void) {
  const int saved_errno = errno;
  for (unsigned number = 0; number < MOST_LABELS; number++)
    holders[number] = keymoat_thread.held >> number & 1;
  apply_to(UINT64_MAX);
  for (size_t i = 0; i < span_count; i++)
    keep_out_of_swap(spans[i]);
  errno = saved_errno;
  keymoat_unlock_pages();
}

void keymoat_start_pages(void) {
  // jemalloc takes this lock while it holds its own, so its handlers must be registered later.
  if ((errno = pthread_atfork(keymoat_lock_pages, keymoat_unlock_pages, in_child)))
    keymoat_die("cannot watch for forks");
}

int __keymoat_munmap(void *start, size_t size) {
  const struct span span = {start, (char *)start + round_up(size, PAGE), PROT_NONE, 0};
  keymoat_lock_pages();
  const int result = munmap(start, size);
  if (result == 0) {
    cut_out(span);
    keymoat_forget_pages(span.start, span.end);
  }
  keymoat_unlock_pages();
  return result;
}
