// Records whose secret fields lie apart from them. Such a record comes from an ordinary arena, and
// has a protected shadow of the same size at a fixed distance. Only the secret fields are used
// there.

#include "arenas.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static const size_t least_records = (size_t)16 << 20;

HOT_DATA static struct range records = {.number = RECORDS_RANGE};
static pthread_once_t records_once = PTHREAD_ONCE_INIT;
HOT_DATA static ptrdiff_t distance;

HOT KEYMOAT_QUESTION void *__keymoat_shadow(void *field) {
  return keymoat_has_shadow(field) ? (char *)field + distance : field;
}

static bool prepare(char *extent, size_t size, keymoat_label label) {
  char *shadow = extent + distance;
  if (!keymoat_is_filtered)
    keymoat_system_call(SYS_madvise, (long)extent, (long)size, MADV_DODUMP, 0, 0, 0);
  return mprotect(extent, size, READ_WRITE) == 0 && keymoat_relabel_pages(shadow, size, label) &&
         keymoat_use_pages(shadow, size, READ_WRITE, label);
}

// The first page of the shadows stays a guard against over-reads from below.
static void reserve(void) {
  __keymoat_start();
  for (size_t size = MOST_RECORDS; size >= least_records; size /= 4) {
    char *range = keymoat_map_own(keymoat_place_of_records(), size, PROT_NONE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *guard =
        range == MAP_FAILED ? NULL : keymoat_new_pages(keymoat_place_of_shadows(), PAGE + size, 0);
    if (guard) {
      if (!keymoat_is_filtered) // A debugger would write all of the reserve to its core file.
        keymoat_system_call(SYS_madvise, (long)range, (long)size, MADV_DONTDUMP, 0, 0, 0);
      records.start = keymoat_blocks.records.start = range;
      records.size = size;
      records.prepare = prepare;
      distance = guard + PAGE - range;
      keymoat_open_range(&records);
      keymoat_blocks.records.size = size;
      return;
    }
    if (range != MAP_FAILED)
      munmap(range, size);
  }
  keymoat_die("cannot reserve memory for secret fields");
}

void __keymoat_expect_shadows(const char *unused) {
  (void)unused;
  pthread_once(&records_once, reserve);
}

void keymoat_trim_shadows(size_t room) {
  const size_t old = keymoat_blocks.records.size;
  const size_t kept = old && room < records.size ? keymoat_trim_range(&records, room) : old;
  if (kept >= old)
    return;
  keymoat_blocks.records.size = kept;
  munmap(records.start + kept, old - kept);
  __keymoat_munmap(records.start + distance + kept, old - kept);
}

HOT void *__keymoat_malloc_with_shadow(size_t size) {
  void *record = keymoat_cached_block(&records, size, __keymoat_new_label);
  if (record)
    return record;
  pthread_once(&records_once, reserve);
  return keymoat_new_block(&records, size, LEAST_ALIGNMENT, __keymoat_new_label);
}

HOT void __keymoat_fill_shadow(void *start, int byte, size_t size) {
  void *shadow = __keymoat_shadow(start);
  if (shadow != start)
    keymoat_transfer((struct keymoat_transfer){.to = shadow, .size = size, .fill = byte});
}

void __keymoat_wipe_shadow(void *start, size_t size) { __keymoat_fill_shadow(start, 0, size); }

// A record with no shadow, such as one on the stack, has its secret fields in itself.
void __keymoat_copy_shadow(void *to, void *from, size_t size) {
  if (keymoat_has_shadow(to)) {
    keymoat_copy(__keymoat_shadow(to), __keymoat_shadow(from), size);
  } else if (keymoat_has_shadow(from)) {
    errno = EINVAL;
    keymoat_die("a record with secret fields is copied to one that has no shadow");
  }
}

HOT void keymoat_free_with_shadow(void *record) {
  __keymoat_wipe_shadow(record, keymoat_block_size(&records, record));
  keymoat_return_block(&records, record, keymoat_note_on(&records, record));
}
