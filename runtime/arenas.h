// Arenas of the private jemalloc, each over a range of addresses that the runtime has reserved.
#pragma once

#include "runtime.h"

#define JEMALLOC_NO_DEMANGLE
#include <jemalloc/jemalloc.h>

#pragma GCC visibility push(hidden)

enum arena_number { HEAP_ARENA, RECORDS_ARENA, ARENAS };

struct arena {
  extent_hooks_t hooks;
  enum arena_number number;
  char *start;
  atomic_size_t size;
  // Makes a part of the range usable, when the arena grows into it.
  bool (*prepare)(char *extent, size_t size);
  atomic_size_t used;
  int flags; // For `mallocx`.
  uint8_t *page_classes;
};

// Fills in the hooks, and all that comes after `used`.
void keymoat_create_arena(struct arena *arena);
// Stops the arena from growing past `room`. Returns how much of its range it still needs.
size_t keymoat_trim_arena(struct arena *arena, size_t room);

// blocks.c. A block is all zeros when it is taken, and must be so when it is returned.

// Null if this thread has none to hand.
void *keymoat_cached_block(const struct arena *arena, size_t size);
// Null, with ENOMEM, if there is no room.
void *keymoat_new_block(const struct arena *arena, size_t size, size_t alignment);
size_t keymoat_block_size(const struct arena *arena, const void *block);
void keymoat_return_block(const struct arena *arena, void *block, size_t size);

#pragma GCC visibility pop
