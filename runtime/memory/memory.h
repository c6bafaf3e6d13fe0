// Protected memory: labels, pages and the heap.
#pragma once

#include "base.h"

#pragma GCC visibility push(hidden)

// labels.c

enum { MOST_LABELS = 64, MOST_DOMAINS = 64 };

// Some labels, with a bit for the number of each.
typedef uint64_t label_set;

static inline unsigned number_of(keymoat_label label) { return label >> LABEL_SHIFT; }
static inline keymoat_label label_with(uint64_t number) { return number << LABEL_SHIFT; }
static inline bool includes(label_set labels, keymoat_label label) {
  return labels >> number_of(label) & 1;
}

// Read-only, except while a label is added.
extern struct labels {
  _Alignas(PAGE) _Atomic(uint32_t) key_bits; // Those of PKRU that close all labels.
  atomic_bool lack_keys; // The pages of some label are opened and closed by mprotect.
  atomic_uint count;
  struct label {
    uint64_t domains;
    _Atomic(label_set) subsets;
    _Atomic(uint32_t) subset_bits; // Those of PKRU that close the subsets.
    int key;                       // -1 if it has none.
    char *keyed_page;              // What its new mappings are copied from.
  } all[MOST_LABELS];
  const char *domain_names[MOST_DOMAINS]; // Each ends at a space.
} keymoat_labels;
static_assert(sizeof(struct labels) == PAGE, "the labels fill their own page");
static_assert(offsetof(struct labels, key_bits) == LABELS_KEY_BITS, "see layout.h");

static inline const struct label *keymoat_about(keymoat_label label) {
  return &keymoat_labels.all[number_of(label)];
}

void keymoat_start_labels(void);
// The label that has the domains of both.
keymoat_label keymoat_join_labels(keymoat_label one, keymoat_label other);

// page_map.c: which pages are protected. Asking takes no lock.

static_assert(offsetof(struct keymoat_span, end) == SPAN_END, "see layout.h");

// Widens the bounds outside of which no address is the runtime's, under the pages' lock.
void keymoat_widen_span(const char *start, const char *end);
bool keymoat_map_pages(const char *start, const char *end, keymoat_label label);
void keymoat_forget_pages(const char *start, const char *end);
bool keymoat_pages_are_protected(const void *address);
extern _Atomic(uint8_t) *_Atomic keymoat_leaves[LEAVES];
KEYMOAT_QUESTION keymoat_label keymoat_join_quietly(keymoat_label label, keymoat_label other);
// 0 for ordinary memory, too.
keymoat_label keymoat_label_at(const void *address);

// places.c

static const size_t MOST_HEAP = (size_t)64 << 30, MOST_RECORDS = (size_t)16 << 30;
enum { MOST_LOCALS = 64 << 20 };

void keymoat_start_places(void);
char *keymoat_place_of_heap(void);
char *keymoat_place_of_records(void);
char *keymoat_place_of_shadows(void);
// For a stack with its locals and guards. Null if none is left.
char *keymoat_take_place_for_stack(void);
void keymoat_vacate_place(const char *mapping);
// `mmap` for the runtime's own tables and reserves, which the program's `mlockall` leaves out.
void *keymoat_map_own(void *place, size_t size, int permissions, int flags, int file, off_t offset);
bool keymoat_is_own(const char *address);

// pages.c

void keymoat_start_pages(void);
// It also keeps signal handlers out.
void keymoat_lock_pages(void);
void keymoat_unlock_pages(void);
// Puts mapped pages behind a key, and keeps them out of core dumps. They start inaccessible.
bool keymoat_claim_pages(void *start, size_t size, int key);
// New pages that are claimed already. Null if there is no room.
char *keymoat_map_and_claim(size_t size, int key);
// The same, with no system call that is special to keys, and if possible at `place`.
char *keymoat_new_pages(char *place, size_t size, keymoat_label label);
// Gives pages that are reserved for label 0, and not in use, to `label`.
bool keymoat_relabel_pages(void *start, size_t size, keymoat_label label);
// Makes claimed pages accessible inside gates, and keeps them out of swap.
bool keymoat_use_pages(void *start, size_t size, int permissions, keymoat_label label);
// The same for a stack, of which only the part that has been used is then mapped.
bool keymoat_use_as_stack(void *bottom, size_t size, keymoat_label label);
// `mremap` for protected pages.
void *keymoat_move_pages(void *start, size_t old_size, size_t size, int flags, void *target);
// Some protected pages may be missing in a child from now on.
void keymoat_expect_gaps_in_children(void);
// Makes guards open a gate for a domain's memory, and returns `start`, which may be null.
void *keymoat_count_as_protected(void *start, size_t size);
// The pages of a label that has no key are open while any thread holds it. This thread holds
// `labels`.
void keymoat_hold(label_set labels);

// locks.c

void keymoat_keep_out_of_swap(void *start, size_t size);
// After the kernel has dropped all of the process's locks.
void keymoat_lock_again(void);
bool keymoat_has_locked_everything(void);
// Maps the whole of every stack, before the kernel may refuse to grow one.
void keymoat_settle_stacks(void);
bool keymoat_stacks_may_grow(void);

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
// memcpy inside a gate.
void keymoat_copy(void *to, const void *from, size_t size);

// shadows.c

static inline bool keymoat_has_shadow(const void *address) {
  return lies_within(address, &keymoat_blocks.records);
}

void keymoat_free_with_shadow(void *record);
void keymoat_trim_shadows(size_t room);

// allocators.c: false if the process's `free` is another one, which protected blocks must not
// reach.
bool keymoat_owns_free(void);

#pragma GCC visibility pop
