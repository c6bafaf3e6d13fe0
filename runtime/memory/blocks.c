// Takes blocks from an arena, and gives them back. Each thread keeps a few small ones of each size.
// jemalloc's own caches would do, but its path to them alone costs three times glibc's `malloc`.

#include "arenas.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// The sizes are jemalloc's: steps of 16 up to 128, then four steps to each doubling.
enum { QUANTUM = 16, STEPS = 4, CLASSES = 36, LARGEST_CACHED = 14336 };
enum { MOST_CACHED = 47, BYTES_IN_A_BIN = 32 << 10, LARGEST_SMALL = 8 * QUANTUM };

HOT_DATA __attribute__((used)) struct keymoat_blocks keymoat_blocks = {.lowest = UINTPTR_MAX};
extern struct keymoat_blocks __keymoat_blocks __attribute__((alias("keymoat_blocks")));

// A server finds these cold, so a bin takes few lines of the CPU's cache.
struct block_cache {
  struct bin {
    _Alignas(64) uint8_t count;
    uint8_t room;
    uint16_t size;
    uint32_t offsets[MOST_CACHED]; // In the range, in steps of QUANTUM.
  } bins[CLASSES];
  const struct range *range;
};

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
static struct block_cache **place_of_cache(const struct range *range, keymoat_label label) {
  const unsigned number = number_of(label);
  return number < CACHED_LABELS ? &keymoat_thread.block_caches[number][range->number] : NULL;
}

static struct block_cache *cache_of(const struct range *range, keymoat_label label) {
  struct block_cache **place = place_of_cache(range, label);
  return place ? *place : NULL;
}

static char *take(const struct range *range, struct bin *bin) {
  return range->start + (size_t)bin->offsets[--bin->count] * QUANTUM;
}

INLINED void *keymoat_cached_block(const struct range *range, size_t size, keymoat_label label) {
  struct block_cache *cache = cache_of(range, label);
  struct bin *bin = cache ? &cache->bins[class_of(size)] : NULL;
  return bin && bin->count ? take(range, bin) : NULL;
}

static struct block_cache *new_cache(const struct range *range) {
  struct block_cache *cache = aligned_alloc(_Alignof(struct block_cache), sizeof *cache);
  if (!cache)
    return NULL;
  *cache = (struct block_cache){.range = range};
  for (unsigned class = 1; class < CLASSES; class ++) {
    const size_t size = size_of(class), room = (BYTES_IN_A_BIN + size - 1) / size;
    cache->bins[class] =
        (struct bin){.room = room < MOST_CACHED ? room : MOST_CACHED, .size = size};
  }
  return cache;
}

RARE void *keymoat_new_block(struct range *range, size_t size, size_t alignment,
                             keymoat_label label) {
  keymoat_attach_thread();
  const struct arena *arena = keymoat_arena_of(range, label);
  struct block_cache **cache = place_of_cache(range, label);
  if (cache && !*cache)
    *cache = new_cache(range);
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

keymoat_label keymoat_block_label(const struct range *range, const void *block) {
  return label_with(note_for(range, block)->label);
}

RARE static void give_to_arena(const struct range *range, void *block) {
  const size_t size = keymoat_block_size(range, block);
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

static void keep(const struct range *range, const char *block, struct bin *bin) {
  bin->offsets[bin->count++] = (size_t)(block - range->start) / QUANTUM;
}

HOT __attribute__((noinline)) static void wipe_and_keep(const struct range *range, void *block,
                                                        struct bin *bin) {
  memset(block, 0, bin->size);
  keep(range, block, bin);
}

INLINED void keymoat_return_block(const struct range *range, void *block) {
  struct block_cache *cache = cache_of(range, keymoat_block_label(range, block));
  struct bin *bin = cache ? &cache->bins[note_for(range, block)->class] : NULL;
  if (!bin || bin->count == bin->room) {
    give_to_arena(range, block);
  } else if (bin->size > LARGEST_SMALL) {
    wipe_and_keep(range, block, bin);
  } else {
    wipe_small(block, bin->size);
    keep(range, block, bin);
  }
}

void keymoat_drop_block_caches(void) {
  for (unsigned number = 0; number < CACHED_LABELS * RANGES; number++) {
    struct block_cache **place = &keymoat_thread.block_caches[number / RANGES][number % RANGES];
    struct block_cache *cache = *place;
    *place = NULL;
    for (unsigned class = 0; cache && class < CLASSES; class ++)
      while (cache->bins[class].count)
        keymoat_je_dallocx(take(cache->range, &cache->bins[class]), MALLOCX_TCACHE_NONE);
    free(cache);
  }
}
