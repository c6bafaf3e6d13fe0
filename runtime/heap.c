// The protected heap: an arena of a private jemalloc, over the range that start.c reserved.
//
// The arena's bookkeeping is in ordinary memory, so allocating needs no gate. Blocks are wiped when
// they are freed, so every new block is all zeros.

#include "arenas.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { QUANTUM = 16, LARGEST_CACHED = 1024, CACHE_DEPTH = 14 };

// Each thread keeps a few small blocks of each size. jemalloc's explicit caches would do, but its
// path to them alone costs three times what glibc's `malloc` does.
struct heap_cache {
  struct bin {
    size_t count;
    void *blocks[CACHE_DEPTH];
  } bins[LARGEST_CACHED / QUANTUM + 1];
};

// The bin that serves a request for so many quanta.
static uint8_t bin_for[LARGEST_CACHED / QUANTUM + 1];
static struct arena heap;
static atomic_size_t heap_ready;

static bool prepare(char *extent, size_t size) {
  const bool is_ready = (size_t)(extent - heap.start) + size <= heap_ready;
  return is_ready || keymoat_use_pages(extent, size, PROT_READ | PROT_WRITE);
}

static void create_heap(void) {
  __keymoat_start();
  heap = (struct arena){
      .start = keymoat_settings.heap, .size = keymoat_settings.heap_size, .prepare = prepare};
  keymoat_create_arena(&heap);
  for (size_t quanta = 0; quanta <= LARGEST_CACHED / QUANTUM; quanta++)
    bin_for[quanta] = keymoat_je_nallocx((quanta ? quanta : 1) * QUANTUM, 0) / QUANTUM;
}

void keymoat_drop_heap_cache(void) {
  struct heap_cache *cache = keymoat_thread.heap_cache;
  keymoat_thread.heap_cache = NULL;
  for (size_t i = 0; cache && i <= LARGEST_CACHED / QUANTUM; i++)
    while (cache->bins[i].count)
      keymoat_je_dallocx(cache->bins[i].blocks[--cache->bins[i].count], MALLOCX_TCACHE_NONE);
  free(cache);
}

void keymoat_prepare_heap(size_t size) {
  keymoat_heap_free(keymoat_heap_allocate(1, 1));
  const size_t used = heap.used;
  if (size <= keymoat_settings.heap_size - used &&
      keymoat_use_pages(keymoat_settings.heap, used + size, PROT_READ | PROT_WRITE))
    heap_ready = used + size;
}

__attribute__((noinline)) static void *allocate_from_arena(size_t size, size_t alignment) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, create_heap);
  keymoat_attach_thread();
  if (!keymoat_thread.heap_cache)
    keymoat_thread.heap_cache = calloc(1, sizeof(struct heap_cache));
  void *block = NULL;
  if (size < keymoat_settings.heap_size && alignment < keymoat_settings.heap_size)
    block = keymoat_je_mallocx(size ? size : 1,
                               heap.flags | MALLOCX_LG_ALIGN(__builtin_ctzl(alignment)));
  if (!block)
    errno = ENOMEM;
  return block;
}

void *keymoat_heap_allocate(size_t size, size_t alignment) {
  struct heap_cache *cache = keymoat_thread.heap_cache;
  if (cache && size <= LARGEST_CACHED && alignment <= QUANTUM) {
    struct bin *bin = &cache->bins[bin_for[round_up(size, QUANTUM) / QUANTUM]];
    if (bin->count)
      return bin->blocks[--bin->count];
  }
  return allocate_from_arena(size, alignment);
}

size_t keymoat_heap_size(const void *block) { return keymoat_je_sallocx(block, 0); }

static uint32_t wipe_and_free(void *block) {
  const size_t size = keymoat_heap_size(block);
  explicit_bzero(block, size);
  struct heap_cache *cache = keymoat_thread.heap_cache;
  struct bin *bin = cache && size <= LARGEST_CACHED ? &cache->bins[size / QUANTUM] : NULL;
  if (bin && bin->count < CACHE_DEPTH) {
    bin->blocks[bin->count++] = block;
  } else {
    const int saved_errno = errno;
    keymoat_je_sdallocx(block, size, MALLOCX_TCACHE_NONE);
    errno = saved_errno;
  }
  return 0;
}

void keymoat_heap_free(void *block) {
  if (block)
    __keymoat_enter(wipe_and_free, block, 0);
}

struct copy {
  void *to;
  const void *from;
  size_t size;
};

static uint32_t copy_inside(void *block) {
  const struct copy *copy = block;
  memcpy(copy->to, copy->from, copy->size);
  return 0;
}

void keymoat_copy(void *to, const void *from, size_t size) {
  __keymoat_enter(copy_inside, &(struct copy){to, from, size}, 0);
}
