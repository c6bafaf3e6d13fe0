// The protected heap: an arena of a private jemalloc for each label, in one reserved range.
//
// An arena's bookkeeping is in ordinary memory, so allocating needs no gate. Blocks are wiped when
// they are freed, so every new block is all zeros.

#include "arenas.h"
#include "bins.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>

_Thread_local keymoat_label __keymoat_new_label;

static const size_t least_heap = (size_t)16 << 20;

HOT_DATA static struct range heap = {.number = HEAP_RANGE};
static pthread_once_t heap_once = PTHREAD_ONCE_INIT;

static bool prepare(char *extent, size_t size, keymoat_label label) {
  return keymoat_relabel_pages(extent, size, label) &&
         keymoat_use_pages(extent, size, READ_WRITE, label);
}

// Only addresses are reserved. The first page stays a guard against over-reads from below.
static void reserve_heap(void) {
  for (size_t size = MOST_HEAP; size >= least_heap; size /= 16) {
    char *range = keymoat_new_pages(keymoat_place_of_heap(), size, 0);
    if (range && keymoat_use_pages(range, PAGE, PROT_NONE, 0)) {
      keymoat_blocks.heap.start = range + PAGE;
      keymoat_blocks.heap.size = size - PAGE;
      return;
    }
  }
  keymoat_die("cannot reserve the protected heap");
}

static void start(void) {
  keymoat_settings.owns_free = keymoat_owns_free();
  keymoat_start_bins();
  reserve_heap();
}

static void end_thread(void) {
  keymoat_free_thread_variables();
  keymoat_release_stages();
}

LAYER(HEAP, [ON_START] = start, [ON_THREAD_END] = end_thread);

static void create_heap(void) {
  __keymoat_start();
  heap.start = keymoat_blocks.heap.start;
  heap.size = keymoat_blocks.heap.size;
  heap.prepare = prepare;
  keymoat_open_range(&heap);
}

void keymoat_prepare_heap(size_t size, keymoat_label label) {
  keymoat_heap_free(keymoat_heap_allocate(1, 1, label));
  keymoat_prepare_arena(keymoat_arena_of(&heap, label), size);
}

void keymoat_trim_heap(size_t room) {
  pthread_once(&heap_once, create_heap);
  const size_t old = keymoat_blocks.heap.size;
  const size_t kept = room < heap.size ? keymoat_trim_range(&heap, room) : old;
  if (kept >= old)
    return;
  keymoat_blocks.heap.size = kept;
  __keymoat_munmap(heap.start + kept, old - kept);
}

RARE static void *new_block(size_t size, size_t alignment, keymoat_label label) {
  pthread_once(&heap_once, create_heap);
  return keymoat_new_block(&heap, size, alignment, label);
}

INLINED void *keymoat_heap_allocate(size_t size, size_t alignment, keymoat_label label) {
  void *block = alignment <= LEAST_ALIGNMENT ? keymoat_cached_block(&heap, size, label) : NULL;
  return block ? block : new_block(size, alignment, label);
}

size_t keymoat_heap_size(const void *block) { return keymoat_block_size(&heap, block); }

HOT static uint32_t wipe_and_free(void *block) {
  keymoat_return_block(&heap, block, keymoat_note_on(&heap, block));
  return 0;
}

INLINED void keymoat_heap_free(void *block) {
  if (!block)
    return;
  if (keymoat_settings.codec)
    keymoat_clear_nonces(block, keymoat_heap_size(block));
  const struct page_note note = keymoat_note_on(&heap, block);
  const keymoat_label label = label_with(note.label);
  if (keymoat_in_gate() && includes(keymoat_thread.stacks->opens, label))
    keymoat_return_block(&heap, block, note);
  else
    __keymoat_enter(wipe_and_free, block, label);
}
