#include "arenas.h"

#include <errno.h>
#include <sys/mman.h>

_Atomic(uintptr_t) __keymoat_lowest_block = UINTPTR_MAX;

// NOLINTBEGIN(readability-non-const-parameter): jemalloc fixes these signatures.
static void *grow(extent_hooks_t *hooks, void *place, size_t size, size_t alignment, bool *zero,
                  bool *commit, unsigned number) {
  (void)number;
  struct arena *arena = (struct arena *)hooks;
  const uintptr_t base = (uintptr_t)arena->start;
  size_t used = arena->used, start = 0;
  do {
    start = round_up(base + used, alignment) - base;
    const size_t room = arena->size;
    if (place || start > room || size > room - start)
      return NULL;
  } while (!atomic_compare_exchange_weak(&arena->used, &used, start + size));
  *zero = *commit = true;
  return arena->prepare(arena->start + start, size) ? arena->start + start : NULL;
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

// The hooks are set after the arena exists, or its bookkeeping would be in the range too.
void keymoat_create_arena(struct arena *arena) {
  arena->hooks = (extent_hooks_t){.alloc = grow, .split = split, .merge = merge};
  extent_hooks_t *hooks = &arena->hooks;
  unsigned number = 0;
  size_t size = sizeof number;
  char setting[64];
  const int saved_errno = errno;
  arena->page_classes = mmap(NULL, arena->size / PAGE, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (arena->page_classes == MAP_FAILED ||
      (errno = keymoat_je_mallctl("arenas.create", &number, &size, NULL, 0)) ||
      snprintf(setting, sizeof setting, "arena.%u.extent_hooks", number) < 0 ||
      (errno = keymoat_je_mallctl(setting, NULL, NULL, (void *)&hooks, sizeof(void *))))
    keymoat_die("cannot create the protected heap");
  errno = saved_errno;
  const uintptr_t start = (uintptr_t)arena->start;
  uintptr_t lowest = __keymoat_lowest_block;
  while (start < lowest && !atomic_compare_exchange_weak(&__keymoat_lowest_block, &lowest, start)) {
  }
  arena->flags = MALLOCX_ARENA(number) | MALLOCX_TCACHE_NONE;
}

// The change to `used` makes any thread that is growing the arena look at its size again.
size_t keymoat_trim_arena(struct arena *arena, size_t room) {
  room = round_up(room, PAGE);
  arena->size = room;
  const size_t used = atomic_fetch_add(&arena->used, PAGE);
  return used > room ? used : room;
}
