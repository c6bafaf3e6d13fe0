// glibc's `qsort` merges through an ordinary heap block. This one is as stable, and uses a
// protected one.

#include "libc.h"

#include <string.h>

struct sort {
  size_t size;
  int (*compare)(const void *, const void *, void *);
  void *argument;
  char *spare;
};

static void merge_sort(const struct sort *sort, char *items, size_t count) {
  if (count < 2)
    return;
  char *left = items, *middle = items + count / 2 * sort->size, *right = middle;
  char *end = items + count * sort->size, *out = sort->spare;
  merge_sort(sort, left, count / 2);
  merge_sort(sort, right, count - count / 2);
  for (; left < middle; out += sort->size) {
    char **next = right == end || sort->compare(left, right, sort->argument) <= 0 ? &left : &right;
    memcpy(out, *next, sort->size);
    *next += sort->size;
  }
  memcpy(items, sort->spare, out - sort->spare);
}

void __keymoat_qsort_r(void *items, size_t count, size_t size,
                       int (*compare)(const void *, const void *, void *), void *argument) {
  char *spare = keymoat_heap_allocate(count * size, LEAST_ALIGNMENT, keymoat_label_at(items));
  const struct sort sort = {size, compare, argument, spare};
  if (!sort.spare)
    keymoat_die("cannot make room to sort a secret");
  merge_sort(&sort, items, count);
  __keymoat_free(sort.spare);
}

typedef int comparison(const void *, const void *);

static int compare_with(const void *left, const void *right, void *compare) {
  return ((comparison *)compare)(left, right);
}

void __keymoat_qsort(void *items, size_t count, size_t size, comparison *compare) {
  __keymoat_qsort_r(items, count, size, compare_with, (void *)compare);
}
