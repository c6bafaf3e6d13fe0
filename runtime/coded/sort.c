// Sorting and searching, with a comparison that is coded too. The sort is stable, as glibc's is.

#include "versions.h"

// One that takes two arguments ignores the third.
typedef int comparison(const void *, const void *, void *);

static void merge(char *to, const char *from, size_t middle, size_t end, size_t size,
                  comparison *compare, void *argument) {
  for (size_t left = 0, right = middle; left < middle || right < end; to += size) {
    const bool takes_left =
        right == end || (left < middle && compare(from + left, from + right, argument) <= 0);
    keymoat_primitive_move(to, from + (takes_left ? left : right), size);
    left += takes_left * size, right += !takes_left * size;
  }
}

void VERSION(qsort_r)(char *items, size_t count, size_t size, comparison *compare, void *argument) {
  const size_t total = count * size;
  char *spare = __keymoat_stage(total);
  for (size_t run = size; run < total; run *= 2)
    for (size_t start = 0; start + run < total; start += 2 * run) {
      const size_t length = total - start < 2 * run ? total - start : 2 * run;
      merge(spare, items + start, run, length, size, compare, argument);
      keymoat_primitive_move(items + start, spare, length);
    }
  __keymoat_unstage(spare);
}

void VERSION(qsort)(char *items, size_t count, size_t size, comparison *compare) {
  VERSION(qsort_r)(items, count, size, compare, NULL);
}

const void *VERSION(bsearch)(const void *wanted, const char *items, size_t count, size_t size,
                             comparison *compare) {
  for (size_t low = 0, high = count; low < high;) {
    const size_t middle = (low + high) / 2;
    const int order = compare(wanted, items + middle * size, NULL);
    if (!order)
      return items + middle * size;
    order < 0 ? (high = middle) : (low = middle + 1);
  }
  return NULL;
}
