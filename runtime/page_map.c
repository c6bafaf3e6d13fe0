// One bit for each page, set if it is protected. Guards ask on hot paths and fault handlers ask
// too, so a lookup is two loads. Changes are made under the runtime's lock.

#include "runtime.h"

#include <sys/mman.h>

enum { PAGE_BITS = 12, LEAF_BITS = 20, ADDRESS_BITS = 47, WORD_BITS = 64 };
enum { LEAF_PAGES = 1 << LEAF_BITS, LEAVES = 1 << (ADDRESS_BITS - PAGE_BITS - LEAF_BITS) };

static _Atomic(uint64_t) *_Atomic leaves[LEAVES] LARGE;

bool keymoat_pages_are_protected(const void *address) {
  const uintptr_t page = (uintptr_t)address / PAGE;
  const _Atomic(uint64_t) *leaf = page / LEAF_PAGES < LEAVES ? leaves[page / LEAF_PAGES] : NULL;
  return leaf && leaf[page % LEAF_PAGES / WORD_BITS] >> page % WORD_BITS & 1;
}

// A pointer may lie just past its buffer.
HOT KEYMOAT_QUESTION int __keymoat_is_protected(const void *address) {
  return keymoat_pages_are_protected(address) ||
         (__builtin_expect((uintptr_t)address % PAGE == 0, 0) && address &&
          keymoat_pages_are_protected((const char *)address - 1));
}

static bool add_leaf(size_t number) {
  void *leaf =
      mmap(NULL, LEAF_PAGES / 8, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (leaf != MAP_FAILED)
    leaves[number] = leaf;
  return leaf != MAP_FAILED;
}

bool keymoat_map_pages(const char *start, const char *end, bool is_protected) {
  const uintptr_t last = (uintptr_t)end / PAGE;
  for (uintptr_t page = (uintptr_t)start / PAGE, next = 0; page < last; page = next) {
    next = round_up(page + 1, WORD_BITS) < last ? round_up(page + 1, WORD_BITS) : last;
    const uint64_t bits = UINT64_MAX >> (WORD_BITS - (next - page)) << page % WORD_BITS;
    const size_t leaf = page / LEAF_PAGES, word = page % LEAF_PAGES / WORD_BITS;
    if (leaf >= LEAVES || (is_protected && !leaves[leaf] && !add_leaf(leaf)))
      return false;
    if (is_protected)
      leaves[leaf][word] |= bits;
    else if (leaves[leaf] && leaves[leaf][word] & bits)
      leaves[leaf][word] &= ~bits;
  }
  return true;
}
