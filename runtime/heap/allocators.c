// libc's allocation functions over the protected heap.
//
// Code that was not instrumented may free or resize a protected block, as `fclose` does.
// So `free`, `realloc` and `malloc_usable_size` are replaced for the whole process, and hand
// ordinary blocks on to whichever allocator is next.

#include "heap.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_LINE_SIZE = 120 };

// Unlike the other replacements, these never take over from a host's allocator.
static void *allocator(void *_Atomic *known, const char *name) {
  static _Thread_local volatile bool searching __attribute__((tls_model("initial-exec")));
  if (!*known && !searching) { // dlsym itself may free.
    searching = true;
    *known = dlsym(RTLD_NEXT, name);
    searching = false;
  }
  return *known;
}

#define ORDINARY(name) ((__typeof__(&(name)))allocator(&next_##name, #name))

static void *_Atomic next_free, *_Atomic next_realloc, *_Atomic next_malloc_usable_size;

static void our_free(void *block) {
  if (keymoat_in_heap(block) || keymoat_has_shadow(block))
    __keymoat_free(block);
  else if (ORDINARY(free))
    ORDINARY(free)(block);
}

static void *our_realloc(void *block, size_t size) {
  return keymoat_in_heap(block) ? __keymoat_realloc(block, size) : ORDINARY(realloc)(block, size);
}

static size_t our_usable_size(void *block) {
  return keymoat_in_heap(block) ? keymoat_heap_size(block) : ORDINARY(malloc_usable_size)(block);
}

EXPORT_AS(free, our_free);
EXPORT_AS(realloc, our_realloc);
EXPORT_AS(malloc_usable_size, our_usable_size);

bool keymoat_owns_free(void) { return dlsym(RTLD_DEFAULT, "free") == (void *)our_free; }

size_t __keymoat_malloc_usable_size(void *block) {
  return keymoat_in_heap(block) ? keymoat_heap_size(block) : malloc_usable_size(block);
}

// A program that defines `malloc` need not define `malloc_usable_size`.
static bool knows_ordinary_sizes(void) {
  static atomic_int known;
  if (!known) {
    void *measure = dlsym(RTLD_DEFAULT, "malloc_usable_size");
    measure = measure == (void *)our_usable_size ? (void *)ORDINARY(malloc_usable_size) : measure;
    Dl_info one, other;
    const bool is_one_allocator = dladdr(dlsym(RTLD_DEFAULT, "malloc"), &one) &&
                                  dladdr(measure, &other) && one.dli_fbase == other.dli_fbase;
    known = is_one_allocator ? 1 : -1;
  }
  return known > 0;
}

HOT void __keymoat_free(void *block) {
  if (keymoat_in_heap(block))
    keymoat_heap_free(block);
  else if (keymoat_has_shadow(block))
    keymoat_free_with_shadow(block);
  else
    free(block);
}

static size_t product(size_t count, size_t size) {
  size_t total = 0;
  return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

HOT void *__keymoat_malloc(size_t size) {
  return keymoat_heap_allocate(size, LEAST_ALIGNMENT, __keymoat_new_label);
}
void *__keymoat_calloc(size_t count, size_t size) { return __keymoat_malloc(product(count, size)); }
void *__keymoat_calloc_with_shadow(size_t count, size_t size) {
  return __keymoat_malloc_with_shadow(product(count, size));
}
void *__keymoat_valloc(size_t size) {
  return keymoat_heap_allocate(size, PAGE, __keymoat_new_label);
}
// A block that is aligned to a page is a whole number of pages.
void *__keymoat_pvalloc(size_t size) { return __keymoat_valloc(size); }

// Like glibc, this rounds the alignment up to a power of two.
void *__keymoat_aligned_alloc(size_t alignment, size_t size) {
  size_t power = LEAST_ALIGNMENT;
  while (power < alignment && power < SIZE_MAX / 2)
    power *= 2;
  return keymoat_heap_allocate(size, power, __keymoat_new_label);
}

int __keymoat_posix_memalign(void **block, size_t alignment, size_t size) {
  if (alignment < sizeof(void *) || alignment & (alignment - 1))
    return EINVAL;
  void *aligned = __keymoat_aligned_alloc(alignment, size);
  if (aligned)
    *block = aligned;
  return aligned ? 0 : ENOMEM;
}

static keymoat_label label_after_resizing(const void *block) {
  return __keymoat_new_label ? __keymoat_new_label : keymoat_label_at(block);
}

void *__keymoat_realloc(void *block, size_t size) {
  if (!block)
    return __keymoat_malloc(size);
  const keymoat_label label = label_after_resizing(block);
  const bool is_protected = keymoat_in_heap(block);
  const bool has_size = is_protected || knows_ordinary_sizes();
  const size_t old_size = has_size ? __keymoat_malloc_usable_size(block) : size;
  if (is_protected && size <= old_size && size > old_size / 2 && label == keymoat_label_at(block))
    return block;
  void *moved = size ? keymoat_heap_allocate(size, LEAST_ALIGNMENT, label) : NULL;
  if (size && !moved)
    return NULL;
  if (moved && !has_size) {
    void *resized = realloc(block, size);
    if (!resized) {
      keymoat_heap_free(moved);
      return NULL;
    }
    block = resized;
  }
  if (moved)
    keymoat_copy(moved, block, size < old_size ? size : old_size);
  if (!is_protected)
    explicit_bzero(block, old_size);
  __keymoat_free(block);
  return moved;
}

void *__keymoat_reallocarray(void *block, size_t count, size_t size) {
  return __keymoat_realloc(block, product(count, size));
}

void *__keymoat_recallocarray(void *block, size_t old_count, size_t count, size_t size) {
  void *moved =
      keymoat_heap_allocate(product(count, size), LEAST_ALIGNMENT, label_after_resizing(block));
  if (!moved || !block)
    return moved;
  keymoat_copy(moved, block, (old_count < count ? old_count : count) * size);
  if (!keymoat_in_heap(block))
    explicit_bzero(block, old_count * size);
  __keymoat_free(block);
  return moved;
}

void *__keymoat_resize(void *block, size_t old_size, size_t size) {
  (void)old_size;
  return __keymoat_realloc(block, size);
}

void *__keymoat_pool_malloc(void *pool, size_t size) {
  (void)pool;
  return __keymoat_malloc(size);
}

int __keymoat_keep_permissions(void *block) {
  (void)block;
  return 0;
}

void *__keymoat_memdup(const void *data, size_t size) {
  void *copy = data ? __keymoat_malloc(size) : NULL;
  if (copy)
    keymoat_copy(copy, data, size);
  return copy;
}

char *__keymoat_strndup(const char *text, size_t most) {
  const size_t length = strnlen(text, most);
  char *copy = __keymoat_malloc(length + 1);
  if (copy)
    keymoat_copy(copy, text, length);
  return copy;
}

char *__keymoat_strdup(const char *text) { return __keymoat_strndup(text, strlen(text)); }

int __keymoat_vasprintf(char **text, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  const int length = vsnprintf(NULL, 0, format, again);
  va_end(again);
  *text = length < 0 ? NULL : __keymoat_malloc((size_t)length + 1);
  return *text ? vsnprintf(*text, (size_t)length + 1, format, arguments) : -1;
}

int __keymoat_vasprintf_chk(char **text, int level, const char *format, va_list arguments) {
  (void)level;
  return __keymoat_vasprintf(text, format, arguments);
}

int __keymoat_asprintf(char **text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = __keymoat_vasprintf(text, format, arguments);
  va_end(arguments);
  return length;
}

int __keymoat_asprintf_chk(char **text, int level, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const int length = __keymoat_vasprintf_chk(text, level, format, arguments);
  va_end(arguments);
  return length;
}

static void make_plain(char *block, size_t kept) {
  if (!keymoat_settings.codec)
    return;
  keymoat_copy_out(block, block, kept);
  keymoat_clear_nonces(block, keymoat_heap_size(block));
  explicit_bzero(block + kept, keymoat_heap_size(block) - kept);
}

static bool make_room(char **line, size_t *size, size_t length) {
  const size_t needed = length + 2;
  if (keymoat_in_heap(*line) && needed <= *size) {
    if (!length)
      make_plain(*line, 0);
    return true;
  }
  size_t wanted = *line && *size ? *size : FIRST_LINE_SIZE;
  wanted *= needed > wanted ? 2 : 1;
  char *larger = __keymoat_realloc(*size ? *line : NULL, wanted);
  if (larger) {
    *line = larger, *size = wanted;
    make_plain(larger, length);
  }
  return larger;
}

ssize_t keymoat_read_line(char **line, size_t *size, int delimiter, FILE *stream) {
  size_t length = 0;
  bool has_room = false;
  flockfile(stream);
  for (int next = EOF; (has_room = make_room(line, size, length)) && (next != (uint8_t)delimiter) &&
                       (next = getc_unlocked(stream)) != EOF;)
    (*line)[length++] = (char)next;
  funlockfile(stream);
  if (!has_room || !length)
    return -1;
  (*line)[length] = 0;
  return (ssize_t)length;
}

ssize_t __keymoat_getdelim(char **line, size_t *size, int delimiter, FILE *stream) {
  const ssize_t length = keymoat_read_line(line, size, delimiter, stream);
  if (length > 0)
    __keymoat_encode(*line, length + 1);
  return length;
}

ssize_t __keymoat_getline(char **line, size_t *size, FILE *stream) {
  return __keymoat_getdelim(line, size, '\n', stream);
}
