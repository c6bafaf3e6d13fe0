// Variables that live on another stack than their function's.

#include "gates.h"

#include <errno.h>

static char *below(char *top, size_t size, size_t alignment) {
  return top - size - ((uintptr_t)(top - size) & (alignment - 1));
}

// Locked memory is scarce, so the locals become accessible as they are needed.
static void reach(struct stacks *stacks, const char *local) {
  if (local >= stacks->locals_ready)
    return;
  const size_t more = round_up(stacks->locals_ready - local, PAGE);
  char *ready = stacks->locals_ready - more;
  if (!keymoat_use_pages(ready, more, READ_WRITE, stacks->label))
    keymoat_die("cannot make room for secret local variables");
  stacks->locals_ready = ready;
}

void keymoat_prepare_locals(size_t size, keymoat_label label) {
  struct stacks *stacks = keymoat_stacks_of(keymoat_current_stacks(), label);
  reach(stacks, stacks->locals_start - size);
}

void keymoat_trim_locals(size_t room) {
  struct stacks *base = &keymoat_thread.own;
  for (unsigned number = 0; number < (base->by_label ? keymoat_labels.count : 1); number++) {
    struct stacks *each = number ? &base->by_label[number] : base;
    const size_t old = each->most_locals;
    if (room < old && each->locals_ready > each->locals_start - room) {
      each->most_locals = room;
      __keymoat_munmap(each->locals_start - old, old - room);
    }
  }
}

HOT void *__keymoat_protected_local(size_t size, size_t alignment, keymoat_label label) {
  struct stacks *current = keymoat_current_stacks(), *home = keymoat_stacks_of(current, label);
  const size_t used = current->locals_start - current->tops.locals_top;
  const size_t room = used < home->most_locals ? home->most_locals - used : 0;
  if (size > room || alignment + PAGE > room - size) {
    errno = ENOMEM;
    keymoat_die("a thread's secret local variables exceed 64 MiB, or their share of RLIMIT_AS");
  }
  char *callers_stack = (char *)__builtin_frame_address(0) + 2 * sizeof(void *);
  if (!used)
    current->base->first_local = keymoat_in_gate() ? current->tops.ordinary_top : callers_stack;
  char *local = below(home->locals_start - used, size, alignment);
  current->tops.locals_top = current->locals_start - (home->locals_start - local);
  reach(home, local);
  return local;
}

// The top stays aligned for calls, since the reverse gate runs them there.
HOT void *__keymoat_ordinary_local(size_t size, size_t alignment) {
  struct keymoat_stacks *tops = &keymoat_thread.stacks->tops;
  alignment = alignment < STACK_ALIGNMENT ? STACK_ALIGNMENT : alignment;
  return tops->ordinary_top = below(tops->ordinary_top, size, alignment);
}

HOT void *__keymoat_either_local(size_t size, size_t alignment, void *local) {
  return keymoat_in_gate() ? __keymoat_ordinary_local(size, alignment) : local;
}
