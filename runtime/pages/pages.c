// Makes pages protected, and takes them back.

#include "locks.h"

#include <errno.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static atomic_bool children_have_gaps;

bool keymoat_claim_pages(void *start, size_t size, int key) {
  return keymoat_protect_with(key, start, size, PROT_NONE) == 0 &&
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
  if (!keymoat_has_room_for_span() || keymoat_apply_span(span) ||
      (keymoat_settings.codec && !keymoat_add_nonces(span.start, span.end)) ||
      !keymoat_map_pages(span.start, span.end, span.label))
    return false;
  keymoat_record_span(span);
  keymoat_lock_span(span);
  return true;
}

static void forget(struct span span) {
  keymoat_cut_out_span(span);
  if (keymoat_settings.codec)
    keymoat_remove_nonces(span.start, span.end);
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

// The pages take their key along, and stay out of core files.
void *keymoat_move_pages(void *start, size_t old_size, size_t size, int flags, void *target) {
  int failure = errno;
  keymoat_lock_pages();
  const struct span around = keymoat_span_at(start);
  struct span old = span_of(start, old_size, around.permissions, around.label);
  const bool is_sealable = keymoat_is_sealable(start);
  if (is_sealable)
    keymoat_seal_range(start, old_size);
  char *moved = mremap(start, old_size, size, flags, target);
  if (moved == MAP_FAILED && errno == EAGAIN && !keymoat_is_filtered) { // Too large to be locked.
    keymoat_system_call(SYS_munlock, (long)start, (long)old_size, 0, 0, 0, 0);
    moved = mremap(start, old_size, size, flags, target);
  }
  failure = moved == MAP_FAILED ? errno : failure;
  if (is_sealable && moved != MAP_FAILED && moved != start)
    keymoat_move_sealable(start, size < old_size ? size : old_size, moved);
  if (is_sealable && moved != MAP_FAILED && flags & MREMAP_DONTUNMAP)
    keymoat_apply_span(old);
  if (around.start && (moved == MAP_FAILED || flags & MREMAP_DONTUNMAP)) {
    keymoat_lock_span(around);
  } else if (around.start) {
    old.start += moved == start ? round_up(size, PAGE) : 0;
    if (old.start < old.end && is_sealable)
      keymoat_forget_sealable(old.start, old.end - old.start);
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

// Pages beyond the end of a file cannot be read.
void *keymoat_map_secrets(void *hint, size_t size, int permissions, int flags, int file,
                          off_t offset) {
  if (!keymoat_seals())
    return mmap(hint, size, permissions, flags, file, offset);
  if (flags & MAP_SHARED && permissions & PROT_WRITE && !(flags & MAP_ANONYMOUS))
    keymoat_refuse("a secret is to be put in a file's shared pages, ", "which cannot be sealed");
  if (flags & MAP_FIXED)
    keymoat_forget_sealable(hint, size);
  char *start = mmap(hint, size, PROT_READ, flags, file, offset);
  if (start != MAP_FAILED && flags & MAP_SHARED && flags & MAP_ANONYMOUS)
    keymoat_share_sealable(start, size);
  struct stat about;
  if (start != MAP_FAILED && !(flags & MAP_ANONYMOUS) && fstat(file, &about) == 0 &&
      about.st_size > offset)
    keymoat_seal_content(start, MIN(size, (size_t)(about.st_size - offset)), false);
  return start;
}

void *keymoat_count_as_protected(void *start, size_t size) {
  keymoat_lock_pages();
  if (start && !keymoat_map_pages(start, (char *)start + size + PAGE - 1, 0))
    keymoat_die("cannot keep track of a domain's pages");
  keymoat_unlock_pages();
  return start;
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
  if (children_have_gaps)
    forget_gaps();
  keymoat_forget_other_holders();
  keymoat_lock_spans();
  errno = saved_errno;
  keymoat_unlock_pages();
}

static void start_pages(void) {
  const size_t address_limit = keymoat_limit_on(RLIMIT_AS);
  keymoat_note_address_limit(address_limit);
  // An encrypted or sealed process cannot handle the fault of a stack that fails to grow.
  if (address_limit != RLIM_INFINITY || !keymoat_closes_pages() || keymoat_seals() ||
      keymoat_limit_on(RLIMIT_STACK) < keymoat_settings.stack_size)
    keymoat_settle_stacks();
  keymoat_start_labels();
  keymoat_start_places();
  if (keymoat_settings.codec)
    keymoat_start_nonces();
  // jemalloc takes this lock while it holds its own, so its handlers must be registered later.
  if ((errno = pthread_atfork(keymoat_lock_pages, keymoat_unlock_pages, in_child)))
    keymoat_die("cannot watch for forks");
}

int __keymoat_munmap(void *start, size_t size) {
  keymoat_lock_pages();
  if (keymoat_seals()) // A page that left the window later would be mapped again.
    keymoat_forget_sealable(start, size);
  const int result = munmap(start, size);
  if (result == 0)
    forget(span_of(start, size, PROT_NONE, 0));
  keymoat_unlock_pages();
  return result;
}

LAYER(PAGES, [ON_START] = start_pages);
