// Which pages are protected, where they lie, and that they stay out of swap and core files.
#pragma once

#include "backend/backend.h"

#pragma GCC visibility push(hidden)

// labels.c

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

// nonces.c: only for a process that has a codec.

extern struct keymoat_coding keymoat_coding;

static inline char *nonces_of(void *words) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (char *)((uintptr_t)words ^ (uintptr_t)1 << NONCE_BIT) + NONCE_SKEW;
}

void keymoat_start_nonces(void);
// A thread calls this before it runs coded code.
void keymoat_reach_nonces(void);
// These come before the page map changes, under the pages' lock.
bool keymoat_add_nonces(char *start, const char *end);
void keymoat_remove_nonces(char *start, const char *end);
// `madvise` for the nonces of these pages. It returns a negated errno on failure.
long keymoat_advise_nonces(char *start, size_t size, int advice);
// `size` is a multiple of 16.
void keymoat_clear_nonces(void *start, size_t size);

// places.c

static const size_t MOST_HEAP = (size_t)64 << 30, MOST_RECORDS = (size_t)16 << 30;
enum { MOST_LOCALS = 64 << 20, SIGNAL_AREA = 128 << 10 };

void keymoat_start_places(void);
char *keymoat_place_of_heap(void);
char *keymoat_place_of_records(void);
char *keymoat_place_of_shadows(void);
// The addresses to reserve for the secret locals of one thread and label, under RLIMIT_AS.
size_t keymoat_room_for_locals(void);
void keymoat_note_address_limit(size_t limit);
// The addresses that a stack takes, with its locals, its signal area and their guards.
size_t keymoat_room_for_stacks(size_t most_locals);
// Null unless the process has a codec.
char *keymoat_place_for_mapping(size_t size);
// Null if none is left.
char *keymoat_take_place_for_stack(void);
void keymoat_vacate_place(const char *mapping);
// `mmap` for the runtime's own tables and reserves, which the program's `mlockall` leaves out.
void *keymoat_map_own(void *place, size_t size, int permissions, int flags, int file, off_t offset);
bool keymoat_is_own(const char *address);

// pages.c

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
// `mmap` for pages that are about to be protected.
void *keymoat_map_secrets(void *hint, size_t size, int permissions, int flags, int file,
                          off_t offset);
// Some protected pages may be missing in a child from now on.
void keymoat_expect_gaps_in_children(void);
// Makes guards open a gate for a domain's memory, and returns `start`, which may be null.
void *keymoat_count_as_protected(void *start, size_t size);

// locks.c

// The soft limit, or RLIM_INFINITY.
size_t keymoat_limit_on(int resource);
void keymoat_keep_out_of_swap(void *start, size_t size);
// After the kernel has dropped all of the process's locks.
void keymoat_lock_again(void);
bool keymoat_has_locked_everything(void);
// Maps the whole of every stack, before the kernel may refuse to grow one.
void keymoat_settle_stacks(void);
bool keymoat_stacks_may_grow(void);

#pragma GCC visibility pop
