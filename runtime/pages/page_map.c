// One byte for each page: 0, or else one more than the number of its label. Guards ask on hot paths
// and fault handlers ask too, so a lookup is two loads. Changes are made under the pages' lock.

#include "pages.h"

#include <sys/mman.h>

enum { LEAF_PAGES = ((size_t)1 << LEAF_SHIFT) / PAGE };

__attribute__((used)) _Atomic(uint8_t) *_Atomic keymoat_leaves[LEAVES] LARGE;
HOT_DATA __attribute__((used)) struct keymoat_span keymoat_span = {.start = UINTPTR_MAX};
extern struct keymoat_span __keymoat_protected_span __attribute__((alias("keymoat_span")));

static unsigned entry_at(uintptr_t address) {
  const uintptr_t page = address / PAGE;
  const _Atomic(uint8_t) *leaf =
      page / LEAF_PAGES < LEAVES ? keymoat_leaves[page / LEAF_PAGES] : NULL;
  return leaf ? leaf[page % LEAF_PAGES] : 0;
}

bool keymoat_pages_are_protected(const void *address) { return entry_at((uintptr_t)address); }

keymoat_label keymoat_label_at(const void *address) {
  const unsigned entry = entry_at((uintptr_t)address);
  return entry ? label_with(entry - 1) : 0;
}

// For gates/questions.S.
HOT KEYMOAT_QUESTION keymoat_label keymoat_join_quietly(keymoat_label label, keymoat_label other) {
  return keymoat_join_labels(label, other);
}

static bool add_leaf(size_t number) {
  void *leaf = keymoat_map_own(NULL, LEAF_PAGES, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (leaf != MAP_FAILED)
    keymoat_leaves[number] = leaf;
  return leaf != MAP_FAILED;
}

void keymoat_widen_span(const char *start, const char *end) {
  if ((uintptr_t)start < keymoat_span.start)
    keymoat_span.start = (uintptr_t)start / PAGE * PAGE;
  if ((uintptr_t)end > keymoat_span.end)
    keymoat_span.end = (uintptr_t)end;
}

bool keymoat_map_pages(const char *start, const char *end, keymoat_label label) {
  if ((uintptr_t)end >> LEAF_SHIFT >= LEAVES)
    return false;
  keymoat_widen_span(start, end);
  for (uintptr_t page = (uintptr_t)start / PAGE; page < (uintptr_t)end / PAGE; page++) {
    const size_t leaf = page / LEAF_PAGES;
    if (!keymoat_leaves[leaf] && !add_leaf(leaf))
      return false;
    atomic_store_explicit(&keymoat_leaves[leaf][page % LEAF_PAGES], number_of(label) + 1,
                          memory_order_release);
  }
  return true;
}

// Most of a large range was never used, and a write would make its part of the map resident.
void keymoat_forget_pages(const char *start, const char *end) {
  for (uintptr_t page = (uintptr_t)start / PAGE; page < (uintptr_t)end / PAGE; page++) {
    if (page / LEAF_PAGES >= LEAVES || !keymoat_leaves[page / LEAF_PAGES])
      page |= LEAF_PAGES - 1;
    else if (entry_at(page * PAGE))
      keymoat_leaves[page / LEAF_PAGES][page % LEAF_PAGES] = 0;
  }
}
