// Takes blocks from an arena, and gives them back. Each CPU keeps a few small ones of each size.
// jemalloc's own caches would do, but its path to them alone costs three times glibc's `malloc`.

#include "arenas.h"
#include "bins.h"

#include <errno.h>
#include <string.h>

// The sizes are jemalloc's: steps of 16 up to 128, then four steps to each doubling.
enum { QUANTUM = 16, STEPS = 4, CLASSES = 36, LARGEST_CACHED = 14336 };
enum { CACHED_LABELS = 8, BYTES_IN_A_BIN = 32 << 10, LARGEST_SMALL = 8 * QUANTUM };

HOT_DATA __attribute__((used)) struct keymoat_blocks keymoat_blocks;
extern struct keymoat_blocks __keymoat_blocks __attribute__((alias("keymoat_blocks")));

// A bin for each class. It names a block by its offset in the range, in steps of QUANTUM.
static struct bin *_Atomic caches[MOST_CPUS][CACHED_LABELS][RANGES];

// 0 for a size that has no bin.
static unsigned class_of(size_t size) {
  if (size - 1 >= LARGEST_CACHED)
    return 0;
  const unsigned doublings = 63 - __builtin_clzl((size - 1) / QUANTUM / STEPS | 1);
  return STEPS * doublings + ((size - 1) / QUANTUM >> doublings) + 1;
}

static size_t size_of(size_t class) {
  const size_t doublings = class > STEPS ? (class - 1) / STEPS - 1 : 0;
  return (class - STEPS * doublings) * QUANTUM << doublings;
}

static struct page_note *note_for(const struct range *range, const char *block) {
  return &range->page_notes[(size_t)(block - range->start) / PAGE];
}

// Null for all but the process's first few labels.
static struct bin *_Atomic *place_of_cache(const struct range *range, keymoat_label label,
                                           uint32_t cpu) {
  const unsigned number = number_of(label);
  return cpu < MOST_CPUS && number < CACHED_LABELS ? &caches[cpu][number][range->number] : NULL;
}

static struct bin *cache_of(const struct range *range, keymoat_label label, uint32_t cpu) {
  struct bin *_Atomic *place = place_of_cache(range, label, cpu);
  return place ? *place : NULL;
}

INLINED void *keymoat_cached_block(const struct range *range, size_t size, keymoat_label label) {
  const uint32_t cpu = keymoat_present_cpu();
  struct bin *cache = cache_of(range, label, cpu);
  uint32_t offset = 0;
  return cache && keymoat_take_from_bin(&cache[class_of(size)], cpu, &offset)
             ? range->start + (size_t)offset * QUANTUM
             : NULL;
}

// A thread may come to a new CPU under a seccomp filter, which need not allow what `malloc` calls.
static void add_cache(struct bin *_Atomic *place) {
  const size_t length = CLASSES * sizeof(struct bin);
  struct bin *cache = keymoat_map_own(NULL, length, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  struct bin *none = NULL;
  if (cache == MAP_FAILED)
    return;
  for (unsigned class = 0; class < CLASSES; class ++) {
    const size_t size = size_of(class), room = size ? (BYTES_IN_A_BIN + size - 1) / size : 0;
    cache[class] = (struct bin){.room = room < MOST_IN_A_BIN ? room : MOST_IN_A_BIN, .size = size};
  }
  if (!atomic_compare_exchange_strong(place, &none, cache) && !keymoat_is_filtered)
    munmap(cache, length);
}

RARE void *keymoat_new_block(struct range *range, size_t size, size_t alignment,
                             keymoat_label label) {
  const struct arena *arena = keymoat_arena_of(range, label);
  struct bin *_Atomic *cache = place_of_cache(range, label, keymoat_present_cpu());
  if (cache && !*cache)
    add_cache(cache);
  void *block = NULL;
  if (size < range->size && alignment < range->size)
    block = keymoat_je_mallocx(size < QUANTUM ? QUANTUM : size,
                               arena->flags | MALLOCX_LG_ALIGN(__builtin_ctzl(alignment)));
  if (block)
    *note_for(range, block) =
        (struct page_note){class_of(keymoat_je_sallocx(block, 0)), number_of(label)};
  else
    errno = ENOMEM;
  return block;
}

size_t keymoat_block_size(const struct range *range, const void *block) {
  const unsigned class = note_for(range, block)->class;
  return class ? size_of(class) : keymoat_je_sallocx(block, 0);
}

struct page_note keymoat_note_on(const struct range *range, const void *block) {
  return *note_for(range, block);
}

RARE static void give_to_arena(const struct range *range, void *block, bool is_wiped) {
  keymoat_introduce_thread();
  const size_t size = keymoat_block_size(range, block);
  if (!is_wiped)
    explicit_bzero(block, size);
  const int saved_errno = errno;
  keymoat_je_sdallocx(block, size, MALLOCX_TCACHE_NONE);
  errno = saved_errno;
}

// Runs of a fixed length from both ends, which may overlap.
static void wipe_small(char *block, size_t size) {
  if (size > LARGEST_SMALL / 2) {
    memset(block, 0, LARGEST_SMALL / 2);
    memset(block + size - LARGEST_SMALL / 2, 0, LARGEST_SMALL / 2);
    return;
  }
  const size_t inner = size > 2 * QUANTUM ? QUANTUM : 0;
  memset(block, 0, QUANTUM);
  memset(block + inner, 0, QUANTUM);
  memset(block + size - QUANTUM - inner, 0, QUANTUM);
  memset(block + size - QUANTUM, 0, QUANTUM);
}

INLINED static void keep(const struct range *range, char *block, struct bin *bin, uint32_t cpu) {
  if (!keymoat_add_to_bin(bin, cpu, (size_t)(block - range->start) / QUANTUM))
    give_to_arena(range, block, true);
}

HOT __attribute__((noinline)) static void wipe_and_keep(const struct range *range, void *block,
                                                        struct bin *bin, uint32_t cpu) {
  memset(block, 0, bin->size);
  keep(range, block, bin, cpu);
}

INLINED void keymoat_return_block(const struct range *range, void *block, struct page_note note) {
  const uint32_t cpu = keymoat_present_cpu();
  struct bin *cache = note.class ? cache_of(range, label_with(note.label), cpu) : NULL;
  struct bin *bin = cache ? &cache[note.class] : NULL;
  if (!bin) {
    give_to_arena(range, block, false);
  } else if (bin->size > LARGEST_SMALL) {
    wipe_and_keep(range, block, bin, cpu);
  } else {
    wipe_small(block, bin->size);
    keep(range, block, bin, cpu);
  }
}
