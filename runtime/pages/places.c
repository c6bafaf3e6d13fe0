// Where the heap, the shadows and the stacks lie: together, and far from the kernel's own choices.
// Then the bounds of protected memory tell most ordinary pointers at once, also those of a thread's
// stack and its blocks. A place is only a wish; all is right, but slower, if it is not granted.
//
//   heap | records | shadows | stack | stack | ... | the runtime's own tables
//
// With a codec they lie at a known place, the *district*, so that one shift tells coded memory. The
// program's protected mappings then take the place of the tables, and ordinary memory stays out.

#include "pages.h"

#include <sys/syscall.h>

enum { MOST_STACKS = 1 << 13, LEAST_LOCALS = 1 << 20, LOCALS_SHARE = 4 };
static const size_t room_for_tables = (size_t)64 << 30, room_for_mappings = (size_t)1 << 40;
static const size_t district_size = (size_t)1 << DISTRICT_SHIFT;

// See large_last.ld.
extern __attribute__((visibility("hidden"))) char keymoat_large_start[], keymoat_large_end[];

static char *district;
static size_t stack_room;
static atomic_size_t address_limit;
static atomic_bool is_taken[MOST_STACKS];

void keymoat_note_address_limit(size_t limit) { address_limit = limit; }

size_t keymoat_room_for_locals(void) {
  const size_t share = address_limit / LOCALS_SHARE / keymoat_labels.count & -PAGE;
  return share > MOST_LOCALS ? MOST_LOCALS : share < LEAST_LOCALS ? LEAST_LOCALS : share;
}

size_t keymoat_room_for_stacks(size_t most_locals) {
  return STACK_GUARD + keymoat_settings.stack_size + STACK_GUARD + most_locals + STACK_GUARD +
         SIGNAL_AREA;
}

// An eighth of the way down from the other mappings, and as random as they are.
void keymoat_start_places(void) {
  char *mapped = keymoat_about(0)->keyed_page;
  district = mapped - round_up((uintptr_t)mapped / 8, PAGE);
  if (keymoat_settings.codec) // NOLINTNEXTLINE(performance-no-int-to-ptr)
    district = (char *)(DISTRICT_NUMBER * district_size + (uintptr_t)mapped % (district_size / 2));
  stack_room = keymoat_room_for_stacks(MOST_LOCALS);
}

static size_t way_out(void) { return keymoat_settings.codec ? district_size : 0; }

char *keymoat_place_of_heap(void) { return district; }
char *keymoat_place_of_records(void) { return district + MOST_HEAP + way_out(); }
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

static char *after_stacks(void) { return first_stack() + MOST_STACKS * stack_room; }
static char *first_table(void) { return after_stacks() + way_out(); }

char *keymoat_place_for_mapping(size_t size) {
  static atomic_size_t taken;
  if (!keymoat_settings.codec)
    return NULL;
  return after_stacks() + atomic_fetch_add(&taken, round_up(size, PAGE)) % room_for_mappings;
}

// jemalloc maps a second time if its "huge page" is not aligned.
static char *take_place_for_table(size_t size) {
  enum { HUGE_PAGE = 256 << 10 };
  static atomic_size_t taken;
  const size_t unit = size < HUGE_PAGE ? PAGE : HUGE_PAGE;
  if (!district)
    return NULL;
  char *start = first_table() +
                atomic_fetch_add(&taken, round_up(size, PAGE) + unit - PAGE) % room_for_tables;
  return start + (-(uintptr_t)start & (unit - 1));
}

// After `mlockall(MCL_FUTURE)` a new mapping is locked, and so must fit the limit. One that has
// been unlocked stays so as it grows. jemalloc calls this too.
__attribute__((used)) void *keymoat_map_own(void *place, size_t size, int permissions, int flags,
                                            int file, off_t offset) {
  place = place ? place : take_place_for_table(size);
  if (keymoat_is_filtered || flags & MAP_FIXED)
    return mmap(place, size, permissions, flags, file, offset);
  void *first = mmap(place, PAGE, permissions, flags, file, offset);
  if (first == MAP_FAILED)
    return first;
  keymoat_system_call(SYS_munlock, (long)first, PAGE, 0, 0, 0, 0);
  void *whole = size > PAGE ? mremap(first, PAGE, size, MREMAP_MAYMOVE) : first;
  if (whole == MAP_FAILED)
    munmap(first, PAGE);
  return whole;
}

bool keymoat_is_own(const char *address) {
  return (district && lies_in(address, first_table(), 2 * room_for_tables)) ||
         (keymoat_large_start <= address && address + PAGE <= keymoat_large_end);
}
