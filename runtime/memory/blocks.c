// Takes blocks from an arena, and gives them back. Each thread keeps a few small ones of each size.
// jemalloc's own caches would do, but its path to them alone costs three times glibc's `malloc`.

#include "arenas.h"

#include <errno.h>
#include <stdlib.h>

// The sizes are jemalloc's: steps of 16 up to 128, then four steps to each doubling.
enum { QUANTUM = 16, EVEN_CLASSES = 8, STEPS = 4, CLASSES = 36, LARGEST_CACHED = 14336 };
enum { MOST_CACHED = 47, BYTES_IN_A_BIN = 32 << 10 };

// A server finds these cold, so a bin takes few lines of the CPU's cache.
struct block_cache {
  const struct range *range;
  struct bin {
    _Alignas(64) uint32_t count;
    uint32_t offsets[MOST_CACHED]; // In the range, in steps of QUANTUM.
  } bins[CLASSES];
};

// 0 for a size that has no bin.
static unsigned class_of(size_t size) {
  if (size <= EVEN_CLASSES * QUANTUM)
    return size ? round_up(size, QUANTUM) / QUANTUM : 1;
  const unsigned doublings = 63 - __builtin_clzl((size - 1) / (EVEN_CLASSES * QUANTUM));
  const size_t steps = ((size - 1) / (EVEN_CLASSES * QUANTUM / STEPS) >> doublings) + 1;
  return size > LARGEST_CACHED ? 0 : STEPS * (doublings + 1) + steps;
}

static size_t size_of(size_t class) {
  if (class <= EVEN_CLASSES)
    return class * QUANTUM;
  const size_t doublings = (class - EVEN_CLASSES - 1) / STEPS;
  return (class - STEPS * (doublings + 1)) * (EVEN_CLASSES * QUANTUM / STEPS) << doublings;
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

void *keymoat_cached_block(const struct range *range, size_t size, keymoat_label label) {
  struct block_cache *cache = cache_of(range, label);
  struct bin *bin = cache ? &cache->bins[class_of(size)] : NULL;
  return bin && bin->count ? take(range, bin) : NULL;
}

__attribute__((noinline)) void *keymoat_new_block(struct range *range, size_t size,
                                                  size_t alignment, keymoat_label label) {
  keymoat_attach_thread();
  const struct arena *arena = keymoat_arena_of(range, label);
  struct block_cache **cache = place_of_cache(range, label);
  if (cache && !*cache && (*cache = aligned_alloc(_Alignof(struct block_cache), sizeof **cache)))
    **cache = (struct block_cache){.range = range};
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

void keymoat_return_block(const struct range *range, void *block, size_t size) {
  const unsigned class = note_for(range, block)->class;
  struct block_cache *cache = cache_of(range, keymoat_block_label(range, block));
  struct bin *bin = cache && class ? &cache->bins[class] : NULL;
  if (bin && bin->count < MOST_CACHED && bin->count * size < BYTES_IN_A_BIN) {
    bin->offsets[bin->count++] = ((char *)block - range->start) / QUANTUM;
    return;
  }
  const int saved_errno = errno;
  keymoat_je_sdallocx(block, size, MALLOCX_TCACHE_NONE);
  errno = saved_errno;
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
