// The protected memory of a thread or coroutine. For each label it has the stack that gates run on,
// and an area for the secret locals of functions that run outside gates.
//
//   guard | stack | unused locals, which guard too | locals in use | guard | signal area
//
// shelter.c explains the last.
//
// A gate keeps the domains of the one that it is entered during. So labels only widen inward, and
// when one becomes current, no frame is on its stack.

#include "gates.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

enum { LONGEST_JUMP = 64 << 20, TABLE_SIZE = MOST_LABELS * sizeof(struct stacks) };

// Just inside, so that a gate counts as entered as soon as it has switched.
static char *stack_start(const struct stacks *stacks) {
  return stacks->bottom + stacks->size - STACK_ALIGNMENT;
}

static void learn_rights(struct stacks *stacks) {
  stacks->opens = keymoat_about(stacks->label)->subsets;
  stacks->other_bits = ~keymoat_about(stacks->label)->subset_bits;
}

static _Noreturn void no_stack(void) {
  errno = ENOMEM;
  keymoat_die("cannot make a protected stack");
}

static void map_stacks(struct stacks *stacks, struct stacks *base, keymoat_label label) {
  const size_t size = keymoat_settings.stack_size, most_locals = keymoat_room_for_locals();
  const size_t length = keymoat_room_for_stacks(most_locals);
  char *place = keymoat_take_place_for_stack(),
       *mapping =
           keymoat_new_pages(place ? place : keymoat_place_for_mapping(length), length, label);
  if (keymoat_settings.codec && (uintptr_t)mapping >> DISTRICT_SHIFT != DISTRICT_NUMBER)
    no_stack();
  // Anywhere else, another mapping could get in the way of a stack that grows.
  if (!mapping ||
      !(mapping == place ? keymoat_use_as_stack(mapping + STACK_GUARD, size, label)
                         : keymoat_use_pages(mapping + STACK_GUARD, size, READ_WRITE, label)))
    no_stack();
  char *locals_start = mapping + length - SIGNAL_AREA - STACK_GUARD;
  *stacks = (struct stacks){.bottom = mapping + STACK_GUARD,
                            .size = size,
                            .label = label,
                            .locals_start = locals_start,
                            .most_locals = most_locals,
                            .locals_ready = locals_start,
                            .base = base,
                            .current = base,
                            .by_label = stacks->by_label};
  stacks->tops = (struct keymoat_stacks){stack_start(stacks), NULL, stacks->locals_start, stacks};
  learn_rights(stacks);
}

// A signal handler may have got here first.
__attribute__((noinline)) static struct stacks *add_stacks(struct stacks *base,
                                                           keymoat_label label) {
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  if (label && !base->by_label)
    base->by_label =
        keymoat_map_own(NULL, TABLE_SIZE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base->by_label == MAP_FAILED)
    no_stack();
  struct stacks *stacks = label ? &base->by_label[number_of(label)] : base;
  if (!stacks->size)
    map_stacks(stacks, base, label);
  keymoat_set_mask(mask);
  return stacks;
}

// Null if they are yet to be made.
static struct stacks *made_stacks(struct stacks *base, keymoat_label label) {
  if (!label)
    return base;
  const bool exists = base->by_label && base->by_label[number_of(label)].size;
  return exists ? &base->by_label[number_of(label)] : NULL;
}

struct stacks *keymoat_stacks_of(struct stacks *other, keymoat_label label) {
  struct stacks *made = made_stacks(other->base, label);
  return made ? made : add_stacks(other->base, label);
}

// A thread may remember any of a coroutine's as those of its latest gate, so their table stays.
void keymoat_unmap_stacks(struct stacks *base) {
  struct stacks *table = base->by_label;
  for (unsigned number = 0; number < (table ? keymoat_labels.count : 1); number++) {
    struct stacks *stacks = number ? &table[number] : base;
    const struct stacks old = *stacks;
    *stacks = (struct stacks){0};
    if (old.size) {
      __keymoat_munmap(old.bottom - STACK_GUARD, STACK_GUARD + old.size + STACK_GUARD);
      __keymoat_munmap(old.locals_start - old.most_locals,
                       old.most_locals + STACK_GUARD + SIGNAL_AREA);
      keymoat_vacate_place(old.bottom - STACK_GUARD);
    }
  }
  if (base != &keymoat_thread.own)
    base->by_label = table;
  else if (table)
    munmap(table, TABLE_SIZE);
}

void keymoat_make_current(struct stacks *stacks) {
  atomic_signal_fence(memory_order_seq_cst);
  keymoat_thread.stacks = stacks;
  stacks->base->current = stacks;
}

__attribute__((noinline)) static struct stacks *find_stacks(void) {
  keymoat_attach_thread();
  struct stacks *base = keymoat_stacks_at(__builtin_frame_address(0));
  return keymoat_thread.stacks = (base->size ? base : add_stacks(base, 0))->current;
}

struct stacks *keymoat_current_stacks(void) {
  struct stacks *latest = keymoat_thread.stacks;
  const bool is_current = latest->size && (keymoat_enters_slowly != true || keymoat_in_gate());
  return is_current ? latest : find_stacks();
}

// The locals of all labels are at one depth, so the current tops are all that there is to save.
static struct stacks *change_stacks(struct stacks *old, struct stacks *new) {
  learn_rights(new);
  if (new != old) {
    const size_t depth = old->locals_start - old->tops.locals_top;
    new->tops = (struct keymoat_stacks){stack_start(new), old->tops.ordinary_top,
                                        new->locals_start - depth, new};
    new->first_gate = old->first_gate;
    new->stays_open = 0;
  }
  keymoat_make_current(new);
  return new;
}

HOT KEYMOAT_QUESTION struct stacks *keymoat_change_label_quickly(keymoat_label label) {
  struct stacks *old = keymoat_thread.stacks;
  const uint8_t slowly = keymoat_enters_slowly;
  if ((slowly && (slowly == true || !__libc_single_threaded)) || !old->size)
    return NULL;
  if (old->tops.ordinary_top)
    return includes(old->opens, label) ? old : NULL;
  struct stacks *new = made_stacks(old->base, label);
  return new ? change_stacks(old, new) : NULL;
}

struct entry {
  keymoat_body *body;
  void *block;
  keymoat_label label;
  bool stays_open;
  uint32_t exit;
};

static uint32_t enter_anew(void *block) {
  struct entry *entry = block;
  entry->exit = (entry->stays_open ? __keymoat_stay_open
                                   : keymoat_enter_slowly)(entry->body, entry->block, entry->label);
  return 0;
}

void keymoat_hold_open(void) {
  struct stacks *stacks = keymoat_thread.stacks;
  if (keymoat_labels.lack_keys)
    keymoat_hold(stacks->opens);
  if (keymoat_seals())
    keymoat_begin_sealed_gate();
  else if (keymoat_alternate_signals && stacks->was_entered_slowly)
    keymoat_take_shelter(stacks);
}

void keymoat_let_close(void) {
  if (keymoat_seals())
    keymoat_end_sealed_gate();
  if (keymoat_held)
    keymoat_hold(0);
  if (keymoat_alternate_signals)
    keymoat_leave_shelter();
}

// A label changes only in closed code, which hands on the address of the block without using it.
HOT uint32_t keymoat_enter_slowly(keymoat_body *body, void *block, keymoat_label label) {
  if (keymoat_in_gate()) {
    struct entry entry = {body, block, label, keymoat_thread.stacks->stays_open, 0};
    keymoat_run_closed(enter_anew, &entry, sizeof entry);
    return entry.exit;
  }
  struct stacks *outer = keymoat_current_stacks();
  const bool is_nested = outer->tops.ordinary_top;
  label = is_nested ? keymoat_join_labels(outer->label, label) : label;
  struct stacks *stacks = change_stacks(outer, keymoat_stacks_of(outer, label));
  const bool was_entered_slowly = stacks->was_entered_slowly;
  stacks->was_entered_slowly = true;
  keymoat_hold_open();
  const uint32_t exit = keymoat_switch_stacks(body, block, stacks);
  keymoat_let_close();
  // As `closed_here` in gates.S.
  __asm__ volatile("1: nop; .pushsection keymoat_exits, \"aR\"; .long 1b - .; .popsection"
                   :
                   :
                   : "memory");
  stacks->was_entered_slowly = was_entered_slowly;
  if (is_nested)
    keymoat_make_current(outer);
  return exit;
}

HOT void __keymoat_save_stacks(struct keymoat_stacks *saved) {
  *saved = keymoat_current_stacks()->tops;
}

HOT void __keymoat_restore_stacks(const struct keymoat_stacks *saved) {
  saved->owner->tops = *saved;
  keymoat_make_current(saved->owner);
  // A jump may have left a call that the key was lent to.
  if (saved->owner->stays_open && !keymoat_in_gate())
    saved->owner->stays_open = 0;
}

// A `setjmp` in hardened code restores the tops by itself. For one in outside code, all that is
// known is whether the jump goes over the outermost gate. A long one goes to another stack.
void keymoat_abandon_frames(const char *from, const char *to) {
  const struct stacks *base = keymoat_stacks_at(to);
  const size_t length = (uintptr_t)to - (uintptr_t)from;
  if (!base->size || length > LONGEST_JUMP || base != keymoat_stacks_at(from))
    return;
  struct stacks *stacks = base->current;
  if (stacks->tops.ordinary_top && lies_in(stacks->first_gate, from, length)) {
    stacks->tops.protected_top = stack_start(stacks);
    stacks->tops.ordinary_top = NULL;
    stacks->stays_open = 0;
  }
  if (lies_in(base->first_local, from, length))
    stacks->tops.locals_top = stacks->locals_start;
}
