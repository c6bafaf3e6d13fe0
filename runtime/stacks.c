// The protected memory of a thread or coroutine: the stack that gates run on, and an area for the
// secret locals of functions that run outside gates.
//
//   guard | stack | unused locals, which guard too | locals in use | guard

#include "runtime.h"

#include <errno.h>
#include <sys/mman.h>

// Locked memory is scarce, so the locals become accessible in steps.
enum { LOCALS_STEP = 64 << 10, MOST_LOCALS = 64 << 20, LONGEST_JUMP = 64 << 20 };

atomic_bool keymoat_enters_slowly;

static size_t mapping_size(void) {
  return STACK_GUARD + keymoat_settings.stack_size + STACK_GUARD + MOST_LOCALS + STACK_GUARD;
}

// Just inside, so that a gate counts as entered as soon as it has switched.
static char *stack_start(const struct stacks *stacks) {
  return stacks->bottom + keymoat_settings.stack_size - STACK_ALIGNMENT;
}

static char *locals_start(const struct stacks *stacks) {
  return stacks->bottom + keymoat_settings.stack_size + STACK_GUARD + MOST_LOCALS;
}

static void map_stacks(struct stacks *stacks) {
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  if (!stacks->size) { // A signal handler may have got here first.
    const size_t size = keymoat_settings.stack_size;
    char *mapping = keymoat_new_pages(mapping_size());
    if (!mapping || !keymoat_use_pages(mapping + STACK_GUARD, size, PROT_READ | PROT_WRITE)) {
      errno = ENOMEM;
      keymoat_die("cannot make a protected stack");
    }
    *stacks = (struct stacks){.bottom = mapping + STACK_GUARD, .size = size};
    stacks->locals_ready = locals_start(stacks);
    stacks->tops = (struct keymoat_stacks){stack_start(stacks), NULL, locals_start(stacks), stacks};
  }
  keymoat_set_mask(mask);
}

void keymoat_unmap_stacks(struct stacks *stacks) {
  char *bottom = stacks->bottom;
  *stacks = (struct stacks){0};
  if (bottom)
    __keymoat_munmap(bottom - STACK_GUARD, mapping_size());
}

// Makes the stacks that go with the caller's ordinary stack the thread's current ones.
static struct stacks *find_stacks(void) {
  keymoat_attach_thread();
  struct stacks *stacks = keymoat_stacks_at(__builtin_frame_address(0));
  if (!stacks->size)
    map_stacks(stacks);
  return keymoat_thread.stacks = stacks;
}

uint32_t keymoat_enter_slowly(keymoat_body *body, void *block, uint32_t label) {
  struct stacks *stacks = find_stacks();
  if (!keymoat_settings.key_bits)
    keymoat_hold_open();
  const uint32_t exit = keymoat_switch_stacks(body, block, label, stacks);
  keymoat_let_close();
  return exit;
}

static inline struct stacks *current_stacks(void) {
  struct stacks *latest = keymoat_thread.stacks;
  const bool is_current = latest->size && (!keymoat_enters_slowly || keymoat_in_gate());
  return is_current ? latest : find_stacks();
}

HOT void __keymoat_save_stacks(struct keymoat_stacks *saved) { *saved = current_stacks()->tops; }

HOT void __keymoat_restore_stacks(const struct keymoat_stacks *saved) {
  saved->owner->tops = *saved;
}

// A `setjmp` in hardened code restores the tops by itself. For one in outside code, all that is
// known is whether the jump goes over the outermost gate. A long one goes to another stack.
void keymoat_abandon_frames(const char *from, const char *to) {
  struct stacks *stacks = keymoat_stacks_at(to);
  const size_t length = (uintptr_t)to - (uintptr_t)from;
  if (!stacks->size || length > LONGEST_JUMP || stacks != keymoat_stacks_at(from))
    return;
  if (stacks->tops.ordinary_top && lies_in(stacks->first_gate, from, length)) {
    stacks->tops.protected_top = stack_start(stacks);
    stacks->tops.ordinary_top = NULL;
  }
  if (lies_in(stacks->first_local, from, length))
    stacks->tops.locals_top = locals_start(stacks);
}

static char *below(char *top, size_t size, size_t alignment) {
  return top - size - ((uintptr_t)(top - size) & (alignment - 1));
}

static void reach(struct stacks *stacks, const char *local) {
  if (local >= stacks->locals_ready)
    return;
  const size_t more = round_up(stacks->locals_ready - local, LOCALS_STEP);
  char *ready = stacks->locals_ready - more;
  if (!keymoat_use_pages(ready, more, PROT_READ | PROT_WRITE))
    keymoat_die("cannot make room for secret local variables");
  stacks->locals_ready = ready;
}

void keymoat_prepare_locals(size_t size) {
  struct stacks *stacks = current_stacks();
  reach(stacks, locals_start(stacks) - size);
}

void *__keymoat_protected_local(size_t size, size_t alignment, uint32_t label) {
  (void)label;
  struct stacks *stacks = current_stacks();
  const size_t used = locals_start(stacks) - stacks->tops.locals_top, room = MOST_LOCALS - used;
  if (size > room || alignment + LOCALS_STEP > room - size) {
    errno = ENOMEM;
    keymoat_die("a thread's secret local variables exceed 64 MiB");
  }
  char *callers_stack = (char *)__builtin_frame_address(0) + 2 * sizeof(void *);
  if (!used)
    stacks->first_local = keymoat_in_gate() ? stacks->tops.ordinary_top : callers_stack;
  char *local = stacks->tops.locals_top = below(stacks->tops.locals_top, size, alignment);
  reach(stacks, local);
  return local;
}

// The top stays aligned for calls, since the reverse gate runs them there.
HOT void *__keymoat_ordinary_local(size_t size, size_t alignment, uint32_t label) {
  (void)label;
  struct keymoat_stacks *tops = &keymoat_thread.stacks->tops;
  alignment = alignment < STACK_ALIGNMENT ? STACK_ALIGNMENT : alignment;
  return tops->ordinary_top = below(tops->ordinary_top, size, alignment);
}

HOT void *__keymoat_either_local(size_t size, size_t alignment, void *local) {
  return keymoat_in_gate() ? __keymoat_ordinary_local(size, alignment, 0) : local;
}

HOT void __keymoat_end_local(void *end) { keymoat_thread.stacks->tops.ordinary_top = end; }
