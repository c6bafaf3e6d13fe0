// `mmap` and `mprotect` for a program's own protected mappings.

#include "runtime.h"

#include <errno.h>
#include <sys/mman.h>

static char *spare;
static atomic_size_t spare_size;

void keymoat_prepare_mappings(size_t size) {
  spare = keymoat_new_pages(size);
  if (spare && keymoat_use_pages(spare, size, READ_WRITE))
    spare_size = size;
}

static char *take_spare(size_t size) {
  size_t left = spare_size;
  while (size <= left)
    if (atomic_compare_exchange_weak(&spare_size, &left, left - round_up(size, PAGE)))
      return spare + left - round_up(size, PAGE);
  return NULL;
}

void *__keymoat_mmap(void *hint, size_t size, int permissions, int flags, int file, off_t offset) {
  __keymoat_start();
  // Neither flag changes what the program sees.
  const bool is_plain =
      size && (flags & ~(MAP_NORESERVE | MAP_POPULATE)) == (MAP_PRIVATE | MAP_ANONYMOUS);
  void *start = is_plain && permissions == READ_WRITE ? take_spare(size) : NULL;
  if (start)
    return start;
  start = is_plain ? keymoat_new_pages(size) : mmap(hint, size, permissions, flags, file, offset);
  if (start == MAP_FAILED)
    return start;
  if (start && (is_plain || keymoat_claim_pages(start, size)) &&
      keymoat_use_pages(start, size, permissions))
    return start;
  if (start)
    munmap(start, size);
  errno = ENOMEM;
  return MAP_FAILED;
}

int __keymoat_mprotect(void *start, size_t size, int permissions) {
  if (!keymoat_pages_are_protected(start))
    return mprotect(start, size, permissions);
  return keymoat_use_pages(start, size, permissions) ? 0 : -1;
}
