// The protected pages, and the mprotect back end, which opens all of them for all threads.

#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

struct span {
  char *start, *end;
  int permissions;
};

// The kernel allows a process about this many mappings.
enum { MOST_SPANS = 65536 };

static struct span spans[MOST_SPANS];
static size_t span_count, holders;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sigset_t mask_before_lock;
static atomic_uint changes; // Odd while the spans are being changed.

// A signal handler may need the lock too, so none runs while it is held.
static void lock(void) {
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_mutex_lock(&mutex);
  mask_before_lock = before;
}

static void unlock(void) {
  const sigset_t before = mask_before_lock;
  pthread_mutex_unlock(&mutex);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int apply(struct span span) {
  const size_t size = span.end - span.start;
  if (keymoat_settings.key_bits)
    return pkey_mprotect(span.start, size, span.permissions, keymoat_settings.key);
  return mprotect(span.start, size, holders ? span.permissions : PROT_NONE);
}

static void apply_all(void) {
  for (size_t i = 0; i < span_count; i++)
    if (apply(spans[i]))
      keymoat_die("cannot open or close protected memory");
}

static void keep_out_of_swap(struct span span) {
  static atomic_flag warned = ATOMIC_FLAG_INIT;
  if (mlock2(span.start, span.end - span.start, MLOCK_ONFAULT) &&
      !atomic_flag_test_and_set(&warned))
    keymoat_say("cannot lock all protected memory, so secrets may be swapped out; ",
                "raise the limit (ulimit -l)", NULL);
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

bool keymoat_protect_pages(void *start, size_t size, int permissions) {
  const struct span span = {start, (char *)start + round_up(size, PAGE), permissions};
  const int saved_errno = errno;
  lock();
  errno = ENOMEM;
  const bool done =
      span_count + 2 < MOST_SPANS && apply(span) == 0 && madvise(start, size, MADV_DONTDUMP) == 0;
  if (done) {
    keep_out_of_swap(span);
    changes++;
    record(span);
    changes++;
    errno = saved_errno;
  }
  unlock();
  return done;
}

void keymoat_forget_pages(void *start, size_t size) {
  lock();
  changes++;
  cut_out((struct span){start, (char *)start + round_up(size, PAGE), PROT_NONE});
  changes++;
  unlock();
}

// This is asked often, and by a fault handler, so it takes no lock. It starts again if the spans
// change under it.
bool keymoat_pages_are_protected(const void *address) {
  for (;;) {
    const unsigned before = changes;
    bool found = false;
    for (size_t i = 0; i < span_count && !found; i++)
      found = spans[i].start <= (const char *)address && (const char *)address < spans[i].end;
    atomic_thread_fence(memory_order_acquire);
    if (before % 2 == 0 && before == changes)
      return found;
  }
}

void keymoat_hold_open(void) {
  lock();
  keymoat_thread.holds_open = true;
  if (holders++ == 0)
    apply_all();
  unlock();
}

void keymoat_let_close(void) {
  lock();
  keymoat_thread.holds_open = false;
  if (--holders == 0)
    apply_all();
  unlock();
}

// A child has one thread, and none of its parent's memory locks.
static void in_child(void) {
  const int saved_errno = errno;
  holders = keymoat_thread.holds_open;
  apply_all();
  for (size_t i = 0; i < span_count; i++)
    keep_out_of_swap(spans[i]);
  errno = saved_errno;
  unlock();
}

void keymoat_start_pages(void) {
  if ((errno = pthread_atfork(lock, unlock, in_child)))
    keymoat_die("cannot watch for forks");
}

void *__keymoat_mmap(void *hint, size_t size, int permissions, int flags, int file, off_t offset) {
  keymoat_start();
  void *start = mmap(hint, size, permissions, flags, file, offset);
  if (start == MAP_FAILED || keymoat_protect_pages(start, size, permissions))
    return start;
  munmap(start, size);
  errno = ENOMEM;
  return MAP_FAILED;
}

int __keymoat_munmap(void *start, size_t size) {
  if ((uintptr_t)start % PAGE == 0)
    keymoat_forget_pages(start, size);
  return munmap(start, size);
}

int __keymoat_mprotect(void *start, size_t size, int permissions) {
  if (!keymoat_pages_are_protected(start))
    return mprotect(start, size, permissions);
  return keymoat_protect_pages(start, size, permissions) ? 0 : -1;
}
