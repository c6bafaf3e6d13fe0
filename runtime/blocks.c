// Takes blocks from an arena, and gives them back. Each thread keeps a few small ones of each size.
// jemalloc's own caches would do, but its path to them alone costs three times glibc's `malloc`.

#include "arenas.h"

#include <errno.h>
#include <stdlib.h>

// The sizes are jemalloc's: steps of 16 up to 128, then four steps to each doubling.
enum { QUANTUM = 16, EVEN_CLASSES = 8, STEPS = 4, CLASSES = 36, LARGEST_CACHED = 14336 };
enum { MOST_CACHED = 47, BYTES_IN_A_BIN = 32 << 10 };

struct block_cache {
  uint8_t counts[ARENAS][CLASSES];
  void *blocks[MOST_CACHED][ARENAS][CLASSES]; // The entries in use share a few pages.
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

// All the blocks that start in one page have one size.
static uint8_t *class_at(const struct arena *arena, const char *block) {
  return &arena->page_classes[(size_t)(block - arena->start) / PAGE];
}

void *keymoat_cached_block(const struct arena *arena, size_t size) {
  struct block_cache *cache = keymoat_thread.block_cache;
  const unsigned class = class_of(size);
  if (!cache || !cache->counts[arena->number][class])
    return NULL;
  return cache->blocks[--cache->counts[arena->number][class]][arena->number][class];
}

__attribute__((noinline)) void *keymoat_new_block(const struct arena *arena, size_t size,
                                                  size_t alignment) {
  keymoat_attach_thread();
  if (!keymoat_thread.block_cache)
    keymoat_thread.block_cache = calloc(1, sizeof(struct block_cache));
  void *block = NULL;
  if (size < arena->size && alignment < arena->size)
    block = keymoat_je_mallocx(size < QUANTUM ? QUANTUM : size,
                               arena->flags | MALLOCX_LG_ALIGN(__builtin_ctzl(alignment)));
  if (block)
    *class_at(arena, block) = class_of(keymoat_je_sallocx(block, 0));
  else
    errno = ENOMEM;
  return block;
}

size_t keymoat_block_size(const struct arena *arena, const void *block) {
  const unsigned class = *class_at(arena, block);
  return class ? size_of(class) : keymoat_je_sallocx(block, 0);
}

void keymoat_return_block(const struct arena *arena, void *block, size_t size) {
  const unsigned class = *class_at(arena, block);
  struct block_cache *cache = keymoat_thread.block_cache;
  uint8_t *count = cache && class ? &cache->counts[arena->number][class] : NULL;
  if (count && *count < MOST_CACHED && *count * size < BYTES_IN_A_BIN) {
    cache->blocks[(*count)++][arena->number][class] = block;
    return;
  }
  const int saved_errno = errno;
  keymoat_je_sdallocx(block, size, MALLOCX_TCACHE_NONE);
  errno = saved_errno;
}

void keymoat_drop_block_cache(void) {
  struct block_cache *cache = keymoat_thread.block_cache;
  keymoat_thread.block_cache = NULL;
  for (unsigned arena = 0; cache && arena < ARENAS; arena++)
    for (unsigned class = 0; class < CLASSES; class ++)
      for (unsigned i = 0; i < cache->counts[arena][class]; i++)
        keymoat_je_dallocx(cache->blocks[i][arena][class], MALLOCX_TCACHE_NONE);
  free(cache);
}
