// Keeps protected pages out of swap.
//
// The kernel charges RLIMIT_MEMLOCK for the size of a locked mapping, used or not. So a stack
// starts as one page of a mapping that the kernel grows, and charges for, as the stack is used. At
// the limit it would refuse to grow. So before that is reached, all stacks are *settled*: mapped
// whole, and locked as far as they fit.

#include "locks.h"

#include <sys/resource.h>
#include <sys/syscall.h>

// While stacks grow, this much more can be locked.
enum { HEADROOM = 256 << 10 };

static atomic_bool has_failed, are_settled;
static char *ballast; // Null until a stack grows.

size_t keymoat_limit_on(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) ? RLIM_INFINITY : limit.rlim_cur;
}

// The runtime stands in for libc's functions, and those leave protected pages alone.
static bool lock(const char *start, const char *end) {
  return !keymoat_is_filtered &&
         keymoat_system_call(SYS_mlock2, (long)start, end - start, MLOCK_ONFAULT, 0, 0, 0) == 0;
}

static void unlock(const char *start, const char *end) {
  keymoat_system_call(SYS_munlock, (long)start, end - start, 0, 0, 0, 0);
}

static void warn(void) {
  if (!has_failed)
    keymoat_say("cannot lock all protected memory, so secrets may be swapped out; ",
                keymoat_is_filtered ? "a seccomp filter may forbid it"
                                    : "raise the limit (ulimit -l)",
                NULL);
  has_failed = true;
}

bool keymoat_has_locked_everything(void) { return !has_failed; }

bool keymoat_is_mapped(const char *start, const char *end) {
  return keymoat_system_call(SYS_madvise, (long)start, end - start, MADV_NORMAL, 0, 0, 0) == 0;
}

static char *lowest_page(struct span span) {
  char *low = span.start, *third = span.end - 3 * PAGE;
  if (span.grows && !keymoat_is_mapped(third, span.end)) // As in a new stack.
    low = third + PAGE;
  for (char *high = span.end; span.grows && low < high;) {
    char *middle = low + (high - low) / 2 / PAGE * PAGE;
    if (keymoat_is_mapped(middle, span.end))
      high = middle;
    else
      low = middle + PAGE;
  }
  return low;
}

// The kernel grows a stack for a read of its own, whether or not it may then read. This call does
// nothing else.
static bool grow_to(struct span stack, const char *page) {
  enum { NO_OPERATION = -1 };
  keymoat_system_call(SYS_rt_sigprocmask, NO_OPERATION, (long)page, 0, sizeof(uint64_t), 0, 0);
  return keymoat_is_mapped(page, stack.end);
}

// New pages are locked if the lowest one is. The stack's thread may be adding some meanwhile.
static void settle(struct span *stack) {
  for (char *low = NULL; stack->grows && low != lowest_page(*stack);) {
    low = lowest_page(*stack);
    if (!grow_to(*stack, stack->start)) {
      warn();
      unlock(low, low + PAGE);
      grow_to(*stack, stack->start);
      lock(low, low + PAGE);
    }
    stack->grows = !keymoat_is_mapped(stack->start, stack->end);
  }
}

static void settle_all(void) {
  are_settled = true;
  for (size_t i = 0; i < keymoat_span_count; i++)
    settle(&keymoat_spans[i]);
}

void keymoat_settle_stacks(void) {
  keymoat_lock_pages();
  settle_all();
  keymoat_unlock_pages();
}

bool keymoat_stacks_may_grow(void) { return !are_settled; }

static bool has_headroom(void) {
  const bool fits = lock(ballast, ballast + HEADROOM);
  if (fits)
    unlock(ballast, ballast + HEADROOM);
  return fits;
}

// Some sandboxes accept MAP_GROWSDOWN, and grow nothing.
bool keymoat_plant_stack(struct span stack) {
  enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };
  char *top = stack.end - PAGE;
  if (!ballast)
    ballast = keymoat_map_own(NULL, HEADROOM, PROT_NONE, FLAGS, -1, 0);
  const bool grows = ballast != MAP_FAILED && has_headroom() &&
                     mmap(top, PAGE, PROT_NONE, FLAGS | MAP_FIXED | MAP_GROWSDOWN, -1, 0) == top &&
                     keymoat_claim_pages(top, PAGE, keymoat_about(stack.label)->key) &&
                     munmap(stack.start, top - stack.start) == 0 && grow_to(stack, top - PAGE);
  if (!grows)
    settle_all();
  return grows;
}

// Ciphertext may be swapped out.
void keymoat_lock_span(struct span span) {
  if (span.permissions == PROT_NONE || !keymoat_closes_pages() || keymoat_seals())
    return;
  if (!lock(lowest_page(span), span.end))
    warn();
  if (ballast && !are_settled && !has_headroom())
    settle_all();
}

void keymoat_lock_spans(void) {
  for (size_t i = 0; i < keymoat_span_count; i++)
    keymoat_lock_span(keymoat_spans[i]);
}

void keymoat_keep_out_of_swap(void *start, size_t size) {
  keymoat_lock_pages();
  keymoat_lock_span((struct span){.start = start, (char *)start + size, READ_WRITE});
  keymoat_unlock_pages();
}

void keymoat_lock_again(void) {
  keymoat_lock_pages();
  keymoat_lock_spans();
  keymoat_unlock_pages();
}
