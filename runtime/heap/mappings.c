// `mmap`, `mremap` and `mprotect` for a program's own protected mappings.

#include "heap.h"

#include <errno.h>
#include <sys/mman.h>

static struct spare spares[MOST_LABELS];

// A free page follows them, so that a pointer just past the end tells their label, and not that of
// a neighbour. Their nonces then have pages of their own, too.
static char *new_pages_apart(size_t size, keymoat_label label) {
  const size_t gap = (label || keymoat_settings.codec) && size <= PTRDIFF_MAX ? PAGE : 0;
  char *start = keymoat_new_pages(keymoat_place_for_mapping(size + gap), size + gap, label);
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

// The content of a file is plain, and a nonce may be left from a mapping that this one replaces.
static void encode_mapping(char *start, size_t size, int permissions, int flags) {
  keymoat_clear_nonces(start, round_up(size, PAGE));
  if (flags & MAP_ANONYMOUS || !permissions)
    return;
  __keymoat_mprotect(start, size, READ_WRITE);
  __keymoat_encode(start, size);
  __keymoat_mprotect(start, size, permissions);
}

static void *map(void *hint, size_t size, int permissions, int flags, int file, off_t offset) {
  // Neither flag changes what the program sees.
  const bool is_plain =
      size && (flags & ~(MAP_NORESERVE | MAP_POPULATE)) == (MAP_PRIVATE | MAP_ANONYMOUS);
  const keymoat_label label = __keymoat_new_label;
  void *start = is_plain && permissions == READ_WRITE
                    ? keymoat_take_spare(&spares[number_of(label)], size)
                    : NULL;
  if (start)
    return start;
  start = is_plain ? new_pages_apart(size, label)
                   : keymoat_map_secrets(hint, size, permissions, flags, file, offset);
  if (start == MAP_FAILED)
    return start;
  if (start && (is_plain || keymoat_claim_pages(start, size, keymoat_about(label)->key)) &&
      keymoat_use_pages(start, size, permissions, label)) {
    if (keymoat_settings.codec && !is_plain)
      encode_mapping(start, size, permissions, flags);
    return start;
  }
  if (start)
    munmap(start, size);
  errno = ENOMEM;
  return MAP_FAILED;
}

void *__keymoat_mmap(void *hint, size_t size, int permissions, int flags, int file, off_t offset) {
  __keymoat_start();
  if (keymoat_settings.codec && flags & MAP_SHARED) {
    if (permissions & PROT_WRITE)
      __keymoat_refuse_call("mmap", "shared memory cannot be masked or encrypted");
    flags = (flags & ~MAP_TYPE) | MAP_PRIVATE;
  }
  return map(hint, size, permissions, flags, file, offset);
}

// A word's code depends on its address.
static void *move_by_copying(void *start, size_t old_size, size_t size, int flags) {
  if (flags & ~MREMAP_MAYMOVE)
    __keymoat_refuse_call("mremap", "masked or encrypted pages cannot be given a new address");
  void *moved = keymoat_move_pages(start, old_size, size, 0, NULL);
  if (moved != MAP_FAILED || !flags || errno != ENOMEM)
    return moved;
  const keymoat_label label = keymoat_label_at(start);
  moved = new_pages_apart(size, label);
  if (!moved || !keymoat_use_pages(moved, size, READ_WRITE, label))
    return MAP_FAILED;
  keymoat_copy(moved, start, old_size);
  __keymoat_munmap(start, old_size);
  return moved;
}

void *__keymoat_mremap(void *start, size_t old_size, size_t size, int flags, ...) {
  va_list more;
  va_start(more, flags);
  void *target = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(more, void *) : NULL;
  va_end(more);
  if (keymoat_settings.codec && keymoat_pages_are_protected(start))
    return move_by_copying(start, old_size, size, flags);
  return keymoat_move_pages(start, old_size, size, flags, target);
}

int __keymoat_mprotect(void *start, size_t size, int permissions) {
  if (!keymoat_pages_are_protected(start))
    return mprotect(start, size, permissions);
  return keymoat_use_pages(start, size, permissions, keymoat_label_at(start)) ? 0 : -1;
}
