// Where the heap, the shadows and the stacks lie: together, and far from the kernel's own choices.
// Then the bounds of protected memory tell most ordinary pointers at once, also those of a thread's
// stack and its blocks. A place is only a wish; all is right, but slower, if it is not granted.
//
//   heap | records | shadows | stack | stack | ...

#include "runtime.h"

enum { MOST_STACKS = 1 << 13 };

static char *district;
static size_t stack_room;
static atomic_bool is_taken[MOST_STACKS];

// An eighth of the way down from the other mappings, and as random as they are.
void keymoat_start_places(void) {
  char *mapped = keymoat_about(0)->keyed_page;
  district = mapped - round_up((uintptr_t)mapped / 8, PAGE);
  stack_room = keymoat_room_for_stacks(MOST_LOCALS);
}

char *keymoat_place_of_heap(void) { return district; }
char *keymoat_place_of_records(void) { return district + MOST_HEAP; }
char *keymoat_place_of_shadows(void) { return district + MOST_HEAP + MOST_RECORDS; }
static char *first_stack(void) { return keymoat_place_of_shadows() + PAGE + MOST_RECORDS; }

char *keymoat_take_place_for_stack(void) {
  for (size_t number = 0; number < MOST_STACKS; number++)
    if (!is_taken[number] && !atomic_exchange(&is_taken[number], true))
      return first_stack() + number * stack_room;
  return NULL;
}

// A place that was not granted has something else in it, and stays taken.
void keymoat_vacate_place(const char *mapping) {
  if (lies_in(mapping, first_stack(), MOST_STACKS * stack_room))
    is_taken[(size_t)(mapping - first_stack()) / stack_room] = false;
}
