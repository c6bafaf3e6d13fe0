// Records whose secret fields lie apart from them. Such a record comes from an ordinary arena, and
// has a protected shadow of the same size at a fixed distance. Only the secret fields are used
// there.

#include "arenas.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static const size_t most_records = (size_t)16 << 30, least_records = (size_t)16 << 20;

static struct arena records;
static char *shadows;
static atomic_size_t records_size; // Set last.

bool keymoat_has_shadow(const void *address) {
  const size_t size = records_size;
  return size && lies_in(address, records.start, size);
}

void *__keymoat_shadow(void *field) {
  return keymoat_has_shadow(field) ? shadows + ((char *)field - records.start) : field;
}

static bool prepare(char *extent, size_t size) {
  return mprotect(extent, size, PROT_READ | PROT_WRITE) == 0 &&
         keymoat_use_pages(shadows + (extent - records.start), size, PROT_READ | PROT_WRITE);
}

// The first page of the shadows stays a guard against over-reads from below.
static void reserve(void) {
  __keymoat_start();
  for (size_t size = most_records; size >= least_records; size /= 4) {
    char *range = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    char *guard = range == MAP_FAILED ? NULL : keymoat_new_pages(PAGE + size);
    if (guard) {
      shadows = guard + PAGE;
      records = (struct arena){.start = range, .size = size, .prepare = prepare};
      keymoat_create_arena(&records);
      records_size = size;
      return;
    }
    if (range != MAP_FAILED)
      munmap(range, size);
  }
  keymoat_die("cannot reserve memory for secret fields");
}

void *__keymoat_malloc_with_shadow(size_t size) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, reserve);
  void *record = size < records.size
                     ? keymoat_je_mallocx(size ? size : 1, records.flags | MALLOCX_ZERO)
                     : NULL;
  if (!record)
    errno = ENOMEM;
  return record;
}

struct fill {
  void *start;
  int byte;
  size_t size;
};

static uint32_t fill_inside(void *block) {
  const struct fill *fill = block;
  memset(fill->start, fill->byte, fill->size);
  return 0;
}

void __keymoat_fill_shadow(void *start, int byte, size_t size) {
  if (keymoat_has_shadow(start))
    __keymoat_enter(fill_inside, &(struct fill){__keymoat_shadow(start), byte, size}, 0);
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

void keymoat_free_with_shadow(void *record) {
  const int saved_errno = errno;
  const size_t size = keymoat_heap_size(record);
  __keymoat_wipe_shadow(record, size);
  explicit_bzero(record, size);
  keymoat_je_dallocx(record, MALLOCX_TCACHE_NONE);
  errno = saved_errno;
}
