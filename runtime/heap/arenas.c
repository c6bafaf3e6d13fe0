#include "arenas.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/single_threaded.h>

static char *new_extent(const struct arena *arena, size_t size, size_t alignment) {
  struct range *range = arena->range;
  const uintptr_t base = (uintptr_t)range->start;
  // So that a pointer just past a block tells its label.
  const size_t gap = arena->label ? PAGE : 0;
  size_t used = range->used, start = 0;
  do {
    start = round_up(base + used + gap, alignment) - base;
    const size_t room = range->size;
    if (start > room || size + gap > room - start)
      return NULL;
  } while (!atomic_compare_exchange_weak(&range->used, &used, start + size + gap));
  return range->prepare(range->start + start, size, arena->label) ? range->start + start : NULL;
}

void keymoat_prepare_arena(struct arena *arena, size_t size) {
  if ((arena->spare.start = new_extent(arena, size, PAGE)))
    arena->spare.size = size;
}

// NOLINTBEGIN(readability-non-const-parameter): jemalloc fixes these signatures.
static void *grow(extent_hooks_t *hooks, void *place, size_t size, size_t alignment, bool *zero,
                  bool *commit, unsigned number) {
  (void)number;
  struct arena *arena = (struct arena *)hooks;
  if (place)
    return NULL;
  *zero = *commit = true;
  char *ready = alignment <= PAGE ? keymoat_take_spare(&arena->spare, size) : NULL;
  return ready ? ready : new_extent(arena, size, alignment);
}
// NOLINTEND(readability-non-const-parameter)

// To jemalloc, false means "done".
static bool split(extent_hooks_t *hooks, void *start, size_t size, size_t first, size_t second,
                  bool committed, unsigned arena) {
  (void)hooks, (void)start, (void)size, (void)first, (void)second, (void)committed, (void)arena;
  return false;
}

static bool merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second,
                  size_t second_size, bool committed, unsigned arena) {
  (void)hooks, (void)first, (void)first_size, (void)second, (void)second_size, (void)committed;
  (void)arena;
  return false;
}

void keymoat_open_range(struct range *range) {
  static struct arena arenas[RANGES][MOST_LABELS];
  range->arenas = arenas[range->number];
  range->page_notes =
      keymoat_map_own(NULL, range->size / PAGE * sizeof *range->page_notes, READ_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range->page_notes == MAP_FAILED)
    keymoat_die("cannot create the protected heap");
  keymoat_lock_pages();
  keymoat_widen_span(range->start, range->start + range->size);
  keymoat_unlock_pages();
}

// jemalloc's own, which say whether it knows this thread.
extern bool keymoat_je_tsd_booted;
extern pthread_key_t keymoat_je_tsd_tsd;

static uint32_t ask_for_version(void *unused) {
  (void)unused;
  const int saved_errno = errno;
  keymoat_je_mallctl("version", NULL, NULL, NULL, 0);
  errno = saved_errno;
  return 0;
}

void keymoat_introduce_thread(void) {
  if (!__libc_single_threaded &&
      (!keymoat_je_tsd_booted || !pthread_getspecific(keymoat_je_tsd_tsd)))
    keymoat_run_closed(ask_for_version, &(char){0}, 1);
}

// The hooks are set after the arena exists, or its bookkeeping would be in the range too.
static void create_arena(struct range *range, keymoat_label label) {
  struct arena *arena = &range->arenas[number_of(label)];
  arena->hooks = (extent_hooks_t){.alloc = grow, .split = split, .merge = merge};
  arena->range = range;
  arena->label = label;
  extent_hooks_t *hooks = &arena->hooks;
  unsigned number = 0;
  size_t size = sizeof number;
  char setting[64];
  const int saved_errno = errno;
  if ((errno = keymoat_je_mallctl("arenas.create", &number, &size, NULL, 0)) ||
      snprintf(setting, sizeof setting, "arena.%u.extent_hooks", number) < 0 ||
      (errno = keymoat_je_mallctl(setting, NULL, NULL, (void *)&hooks, sizeof(void *))))
    keymoat_die("cannot create the protected heap");
  errno = saved_errno;
  arena->flags = MALLOCX_ARENA(number) | MALLOCX_TCACHE_NONE;
}

// `pthread_once` copes with a fork in the middle, but passes no argument.
static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
  struct range *range;
  keymoat_label label;
} wanted;

static void create_wanted(void) { create_arena(wanted.range, wanted.label); }

struct arena *keymoat_arena_of(struct range *range, keymoat_label label) {
  keymoat_introduce_thread();
  wanted.range = range, wanted.label = label;
  struct arena *arena = &range->arenas[number_of(label)];
  pthread_once(&arena->created, create_wanted);
  return arena;
}

// The change to `used` makes any thread that is growing an arena look at the size again.
size_t keymoat_trim_range(struct range *range, size_t room) {
  room = round_up(room, PAGE);
  range->size = room;
  const size_t used = atomic_fetch_add(&range->used, PAGE);
  return used > room ? used : room;
}
