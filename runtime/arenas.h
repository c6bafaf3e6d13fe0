// Arenas of the private jemalloc, each over a range of addresses that the runtime has reserved.
#pragma once

#include "runtime.h"

#define JEMALLOC_NO_DEMANGLE
#include <jemalloc/jemalloc.h>

#pragma GCC visibility push(hidden)

struct arena {
  extent_hooks_t hooks;
  char *start;
  size_t size;
  // Makes a part of the range usable, when the arena grows into it.
  bool (*prepare)(char *extent, size_t size);
  atomic_size_t used;
  int flags; // For `mallocx`.
};

// Fills in the hooks and the flags.
void keymoat_create_arena(struct arena *arena);

#pragma GCC visibility pop
