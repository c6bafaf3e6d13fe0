// `mmap`, `mremap` and `mprotect` for a program's own protected mappings.

#include "heap.h"

#include <errno.h>
#include <sys/mman.h>

static struct spare spares[MOST_LABELS];

// A free page follows them, so that a pointer just past the end tells their label, and not that of
// a neighbour.
static char *new_pages_apart(size_t size, keymoat_label label) {
  const size_t gap = label && size <= PTRDIFF_MAX ? PAGE : 0;
  char *start = keymoat_new_pages(NULL, size + gap, label);
  if (start && gap)
    munmap(start + round_up(size, PAGE), gap);
  return start;
}

void keymoat_prepare_mappings(size_t size, keymoat_label label) {
  struct spare *spare = &spares[number_of(label)];
  spare->start = new_pages_apart(size, label);
  if (spare->start && keymoat_use_pages(spare->start, size, READ_WRITE, label))
    spare->size = size;
}

char *keymoat_take_spare(struct spare *spare, size_t size) {
  size_t left = spare->size;
  while (size <= left)
    if (atomic_compare_exchange_weak(&spare->size, &left, left - round_up(size, PAGE)))
      return spare->start + left - round_up(size, PAGE);
  return NULL;
}

void *__keymoat_mmap(void *hint, size_t size, int permissions, int flags, int file, off_t offset) {
  __keymoat_start();
  // Neither flag changes what the program sees.
  const bool is_plain =
      size && (flags & ~(MAP_NORESERVE | MAP_POPULATE)) == (MAP_PRIVATE | MAP_ANONYMOUS);
  const keymoat_label label = __keymoat_new_label;
  void *start = is_plain && permissions == READ_WRITE
                    ? keymoat_take_spare(&spares[number_of(label)], size)
                    : NULL;
  if (start)
    return start;
  start =
      is_plain ? new_pages_apart(size, label) : mmap(hint, size, permissions, flags, file, offset);
  if (start == MAP_FAILED)
    return start;
  if (start && (is_plain || keymoat_claim_pages(start, size, keymoat_about(label)->key)) &&
      keymoat_use_pages(start, size, permissions, label))
    return start;
  if (start)
    munmap(start, size);
  errno = ENOMEM;
  return MAP_FAILED;
}

void *__keymoat_mremap(void *start, size_t old_size, size_t size, int flags, ...) {
  va_list more;
  va_start(more, flags);
  void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(more, void *) : NULL;
  va_end(more);
  return keymoat_move_pages(start, old_size, size, flags, target);
}

int __keymoat_mprotect(void *start, size_t size, int permissions) {
  if (!keymoat_pages_are_protected(start))
    return mprotect(start, size, permissions);
  return keymoat_use_pages(start, size, permissions, keymoat_label_at(start)) ? 0 : -1;
}
