// What a program allocates in protected memory: blocks, shadows and mappings.
#pragma once

#include "gates/gates.h"

#pragma GCC visibility push(hidden)

// mappings.c

// Pages that are ready for use, so that taking some needs no system call.
struct spare {
  char *start;
  atomic_size_t size;
};

// Null if too few are left.
char *keymoat_take_spare(struct spare *spare, size_t size);
void keymoat_prepare_mappings(size_t size, keymoat_label label);

// blocks.c

extern struct keymoat_blocks keymoat_blocks;
static_assert(offsetof(struct keymoat_blocks, heap) == BLOCKS_HEAP, "see layout.h");
static_assert(offsetof(struct keymoat_blocks, records) == BLOCKS_RECORDS, "see layout.h");
static_assert(offsetof(struct keymoat_bounds, start) == BOUNDS_START, "see layout.h");

static inline bool lies_within(const void *address, const struct keymoat_bounds *bounds) {
  const size_t size = bounds->size;
  return lies_in(address, bounds->start, size);
}

// heap.c

enum { LEAST_ALIGNMENT = 16 };

static inline bool keymoat_in_heap(const void *block) {
  return lies_within(block, &keymoat_blocks.heap);
}

// A new block is all zeros. Null, with ENOMEM, if there is no room.
void *keymoat_heap_allocate(size_t size, size_t alignment, keymoat_label label);
void keymoat_heap_free(void *block);
size_t keymoat_heap_size(const void *block);
// Lets the heap grow by `size` with no system call.
void keymoat_prepare_heap(size_t size, keymoat_label label);
// Gives back the reserved addresses that lie beyond `room`, and are not in use.
void keymoat_trim_heap(size_t room);

// shadows.c

static inline bool keymoat_has_shadow(const void *address) {
  return lies_within(address, &keymoat_blocks.records);
}

void keymoat_free_with_shadow(void *record);
void keymoat_trim_shadows(size_t room);

// allocators.c: false if the process's `free` is another one, which protected blocks must not
// reach.
bool keymoat_owns_free(void);
// `getdelim` into a protected block. It leaves the line plain.
ssize_t keymoat_read_line(char **line, size_t *size, int delimiter, FILE *stream);

// stages.c

// For a jump from one place on a stack up to another, and for the end of a thread.
void keymoat_abandon_stages(const char *from, const char *to);
void keymoat_release_stages(void);

// thread_variables.c

void keymoat_free_thread_variables(void);

#pragma GCC visibility pop
