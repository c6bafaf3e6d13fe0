// A coroutine can pause below a gate, so each needs protected stacks of its own. They are found by
// the ordinary stack that `makecontext` was given, and so it does not matter how a program
// switches: OpenSSL starts a job with `setcontext`, and resumes it with `_longjmp`.

#include "gates.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

enum { MOST_ARGUMENTS = 16, FIRST_CAPACITY = 16 };

// Never freed, because a thread may remember one as that of its latest gate.
struct coroutine {
  struct stacks stacks;
  const char *start, *end;
  struct coroutine *next_spare;
};

// Sorted, with no overlaps. A table that is outgrown stays, for whoever is reading it.
static struct coroutine **_Atomic table, *spares;
static atomic_size_t count;
static size_t capacity;
static atomic_uint changes; // Odd while the table is being changed.

// The position of the first coroutine whose stack ends after `address`.
static size_t position_of(const char *address, size_t total) {
  size_t low = 0;
  for (size_t high = total; low < high;) {
    const size_t middle = (low + high) / 2;
    if (table[middle]->end <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

struct stacks *keymoat_stacks_at(const void *address) {
  for (;;) {
    const unsigned before = changes;
    const size_t total = count, at = position_of(address, total);
    struct coroutine *found =
        at < total && table[at]->start <= (const char *)address ? table[at] : NULL;
    atomic_thread_fence(memory_order_acquire);
    if (before % 2 == 0 && before == changes)
      return found ? &found->stacks : &keymoat_thread.own;
  }
}

static void *zeros(size_t number, size_t size) {
  void *block = calloc(number, size);
  if (!block)
    keymoat_die("cannot keep track of a coroutine");
  return block;
}

// One pointer at a time, so that a reader never sees half of one.
static void move_entry(size_t to, size_t from) {
  __atomic_store_n(&table[to], table[from], __ATOMIC_RELAXED);
}

// Returns the coroutines whose memory the new stack reuses, and which have therefore ended.
static struct coroutine *insert(struct coroutine *new) {
  struct coroutine *ended = NULL;
  const size_t at = position_of(new->start, count);
  changes++;
  while (at < count && table[at]->start < new->end) {
    table[at]->next_spare = ended;
    ended = table[at];
    for (size_t i = at; i + 1 < count; i++)
      move_entry(i, i + 1);
    count--;
  }
  for (size_t i = count; i > at; i--)
    move_entry(i, i - 1);
  table[at] = new;
  count++;
  changes++;
  return ended;
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void lock_table(void) { pthread_mutex_lock(&mutex); }
static void unlock_table(void) { pthread_mutex_unlock(&mutex); }

// The pages' lock is taken under this one, so its handlers must be registered first.
static void watch_for_forks(void) {
  __keymoat_start();
  if ((errno = pthread_atfork(lock_table, unlock_table, unlock_table)))
    keymoat_die("cannot watch for forks");
}

static void add(const char *start, size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  pthread_once(&once, watch_for_forks);
  lock_table();
  if (count == capacity) {
    capacity = capacity ? 2 * capacity : FIRST_CAPACITY;
    struct coroutine **larger = (struct coroutine **)zeros(capacity, sizeof(void *));
    for (size_t i = 0; i < count; i++)
      larger[i] = table[i];
    table = larger;
  }
  struct coroutine *new = spares ? spares : zeros(1, sizeof *new);
  spares = new->next_spare;
  new->start = start, new->end = start + size;
  for (struct coroutine *ended = insert(new), *next = NULL; ended; ended = next) {
    next = ended->next_spare;
    keymoat_unmap_stacks(&ended->stacks);
    ended->next_spare = spares;
    spares = ended;
  }
  keymoat_enters_slowly = true;
  unlock_table();
  keymoat_set_mask(mask);
}

REPLACE(makecontext, our_makecontext);

static void our_makecontext(ucontext_t *context, void (*function)(void), int arguments, ...) {
  if (arguments > MOST_ARGUMENTS) {
    errno = E2BIG;
    keymoat_die("makecontext takes at most 16 arguments in a hardened program");
  }
  greg_t a[MOST_ARGUMENTS] = {0};
  va_list more;
  va_start(more, arguments);
  for (int i = 0; i < arguments; i++)
    a[i] = va_arg(more, greg_t);
  va_end(more);
  if (keymoat_pages_are_protected(context->uc_stack.ss_sp) ||
      keymoat_pages_are_protected(context->uc_link)) {
    errno = EINVAL;
    keymoat_die(
        "a coroutine's stack or uc_link shares its buffer with a secret; allocate it apart");
  }
  add(context->uc_stack.ss_sp, context->uc_stack.ss_size);
  NEXT(makecontext)(context, function, arguments, a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7],
                    a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
}
