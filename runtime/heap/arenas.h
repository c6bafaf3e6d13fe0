// Arenas of the private jemalloc. Those of all labels grow into one range of addresses, which the
// runtime has reserved.
#pragma once

#include "heap.h"

#include <pthread.h>

#define JEMALLOC_NO_DEMANGLE
#include <jemalloc/jemalloc.h>

#pragma GCC visibility push(hidden)

struct arena {
  extent_hooks_t hooks;
  struct range *range;
  keymoat_label label;
  int flags; // For `mallocx`.
  struct spare spare;
  pthread_once_t created;
};

enum range_number { HEAP_RANGE, RECORDS_RANGE, RANGES };

struct range {
  enum range_number number;
  char *start;
  atomic_size_t size, used; // At most 64 GiB, for the sake of blocks.c.
  // Makes a part of the range usable, when the arena of `label` grows into it.
  bool (*prepare)(char *extent, size_t size, keymoat_label label);
  // All the blocks that start in one page have one size and one label.
  struct page_note {
    uint8_t class, label;
  } *page_notes;
  struct arena *arenas; // By label.
};

// `start`, `size` and `prepare` must be set.
void keymoat_open_range(struct range *range);
// Comes before any call that may be a thread's first of jemalloc's. During that one, other threads
// follow a pointer to its stack, which must be the ordinary one.
void keymoat_introduce_thread(void);
struct arena *keymoat_arena_of(struct range *range, keymoat_label label);
// Lets `arena` grow by `size` with no system call.
void keymoat_prepare_arena(struct arena *arena, size_t size);
// Stops the arenas from growing past `room`. Returns how much of the range they still need.
size_t keymoat_trim_range(struct range *range, size_t room);

// blocks.c. A block is all zeros when it is taken.

// Null if this CPU has none to hand.
void *keymoat_cached_block(const struct range *range, size_t size, keymoat_label label);
// Null, with ENOMEM, if there is no room.
void *keymoat_new_block(struct range *range, size_t size, size_t alignment, keymoat_label label);
size_t keymoat_block_size(const struct range *range, const void *block);
struct page_note keymoat_note_on(const struct range *range, const void *block);
// Wipes the block, which the caller must be able to write.
void keymoat_return_block(const struct range *range, void *block, struct page_note note);

#pragma GCC visibility pop
