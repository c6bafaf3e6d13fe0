// The protected pages; and mprotect, which opens those of a label with no key for all threads.

#include "spans.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

// The kernel allows a process about this many mappings.
enum { MOST_SPANS = 65536 };

struct span keymoat_spans[MOST_SPANS] LARGE;
size_t keymoat_span_count;
static size_t holders[MOST_LABELS];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t mask_before_lock;
static bool lock_masks;
static atomic_bool children_have_gaps;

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
  return mprotect(span.start, span.end - span.start,
                  (is_open ? span.permissions : PROT_NONE) | (span.grows ? PROT_GROWSDOWN : 0));
}

static void apply_to(label_set labels) {
  for (size_t i = 0; labels && i < keymoat_span_count; i++)
    if (includes(labels, keymoat_spans[i].label) &&
        keymoat_about(keymoat_spans[i].label)->key < 0 && apply(keymoat_spans[i]))
      keymoat_die("cannot open or close protected memory");
}

static void cut_out(struct span gap) {
  for (size_t i = keymoat_span_count; i-- > 0;) {
    const struct span old = keymoat_spans[i];
    if (old.end <= gap.start || gap.end <= old.start)
      continue;
    keymoat_spans[i] = keymoat_spans[--keymoat_span_count];
    struct span before = old, after = old;
    before.end = gap.start, after.start = gap.end;
    if (old.start < gap.start)
      keymoat_spans[keymoat_span_count++] = before;
    if (gap.end < old.end && keymoat_span_count < MOST_SPANS)
      keymoat_spans[keymoat_span_count++] = after;
  }
}

static void record(struct span new) {
  cut_out(new);
  for (struct span *old = keymoat_spans; old < keymoat_spans + keymoat_span_count; old++) {
    if (old->permissions != new.permissions || old->label != new.label || old->grows || new.grows)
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
  keymoat_spans[keymoat_span_count++] = new;
}

bool keymoat_claim_pages(void *start, size_t size, int key) {
  return pkey_mprotect(start, size, PROT_NONE, key) == 0 &&
         madvise(start, size, MADV_DONTDUMP) == 0;
}

char *keymoat_map_and_claim(size_t size, int key) {
  char *start =
      keymoat_map_own(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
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

static bool replace_pages(void *start, size_t size, keymoat_label label) {
  char *fresh = keymoat_new_pages(NULL, size, label);
  return fresh && mremap(fresh, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start;
}

bool keymoat_relabel_pages(void *start, size_t size, keymoat_label label) {
  if (!label)
    return true;
  return keymoat_is_filtered ? replace_pages(start, size, label)
                             : keymoat_claim_pages(start, size, keymoat_about(label)->key);
}

static struct span span_of(void *start, size_t size, int permissions, keymoat_label label) {
  return (struct span){start, (char *)start + round_up(size, PAGE), permissions, label, false};
}

static bool use(struct span span) {
  errno = ENOMEM;
  if (keymoat_span_count + 2 >= MOST_SPANS || apply(span) ||
      !keymoat_map_pages(span.start, span.end, span.label))
    return false;
  record(span);
  keymoat_lock_span(span);
  return true;
}

static void forget(struct span span) {
  cut_out(span);
  keymoat_forget_pages(span.start, span.end);
}

bool keymoat_use_pages(void *start, size_t size, int permissions, keymoat_label label) {
  const int saved_errno = errno;
  keymoat_lock_pages();
  const bool done = use(span_of(start, size, permissions, label));
  keymoat_unlock_pages();
  errno = done ? saved_errno : errno;
  return done;
}

bool keymoat_use_as_stack(void *bottom, size_t size, keymoat_label label) {
  struct span stack = span_of(bottom, size, READ_WRITE, label);
  const int saved_errno = errno;
  keymoat_lock_pages();
  const bool tries = keymoat_stacks_may_grow();
  stack.grows = tries && keymoat_plant_stack(stack);
  const bool done = (stack.grows || !tries || replace_pages(bottom, size, label)) && use(stack);
  keymoat_unlock_pages();
  errno = saved_errno;
  return done;
}

static struct span span_at(const void *address) {
  for (size_t i = 0; i < keymoat_span_count; i++)
    if (lies_in(address, keymoat_spans[i].start, keymoat_spans[i].end - keymoat_spans[i].start))
      return keymoat_spans[i];
  return (struct span){0};
}

// The pages take their key along, and stay out of core files.
void *keymoat_move_pages(void *start, size_t old_size, size_t size, int flags, void *target) {
  int failure = errno;
  keymoat_lock_pages();
  const struct span around = span_at(start);
  struct span old = span_of(start, old_size, around.permissions, around.label);
  char *moved = mremap(start, old_size, size, flags, target);
  if (moved == MAP_FAILED && errno == EAGAIN && !keymoat_is_filtered) { // Too large to be locked.
    keymoat_system_call(SYS_munlock, (long)start, (long)old_size, 0, 0, 0, 0);
    moved = mremap(start, old_size, size, flags, target);
  }
  failure = moved == MAP_FAILED ? errno : failure;
  if (around.start && (moved == MAP_FAILED || flags & MREMAP_DONTUNMAP)) {
    keymoat_lock_span(around);
  } else if (around.start) {
    old.start += moved == start ? round_up(size, PAGE) : 0;
    if (old.start < old.end)
      forget(old);
  }
  if (around.start && moved != MAP_FAILED &&
      !use(span_of(moved, size, around.permissions, around.label)))
    keymoat_die("cannot keep track of a protected mapping");
  keymoat_unlock_pages();
  errno = failure;
  return moved;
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
  if (labels)
    keymoat_check_one_thread();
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

void keymoat_expect_gaps_in_children(void) { children_have_gaps = true; }

// Cutting a span moves only those behind it.
static void forget_gaps(void) {
  for (size_t i = keymoat_span_count; i-- > 0;) {
    const struct span span = keymoat_spans[i];
    if (span.grows || keymoat_is_mapped(span.start, span.end))
      continue;
    for (char *page = span.start; page < span.end; page += PAGE)
      if (!keymoat_is_mapped(page, page + PAGE))
        forget(span_of(page, PAGE, PROT_NONE, 0));
  }
}

// A child has one thread, and none of its parent's memory locks.
static void in_child(void) {
  const int saved_errno = errno;
  for (unsigned number = 0; number < MOST_LABELS; number++)
    holders[number] = keymoat_thread.held >> number & 1;
  if (children_have_gaps)
    forget_gaps();
  apply_to(UINT64_MAX);
  keymoat_lock_spans();
  errno = saved_errno;
  keymoat_unlock_pages();
}

void keymoat_start_pages(void) {
  // jemalloc takes this lock while it holds its own, so its handlers must be registered later.
  if ((errno = pthread_atfork(keymoat_lock_pages, keymoat_unlock_pages, in_child)))
    keymoat_die("cannot watch for forks");
}

int __keymoat_munmap(void *start, size_t size) {
  keymoat_lock_pages();
  const int result = munmap(start, size);
  if (result == 0)
    forget(span_of(start, size, PROT_NONE, 0));
  keymoat_unlock_pages();
  return result;
}
