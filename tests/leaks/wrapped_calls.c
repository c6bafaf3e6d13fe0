// --wrap puts wrappers around functions of libc. One keeps a copy, and the allocator's count only the
// program's own calls, as in the plain build.
// flags: -fno-builtin -Wl,--wrap=read,--wrap,malloc -Xlinker -wrap=free -Wl,--wrap=mprotect
#include "case.h"

ssize_t __real_read(int file, void *into, size_t size);
void *__real_malloc(size_t size);
void __real_free(void *block);

static uint8_t last_key[KEY_SIZE]; // expect: secret
static uint8_t calls[3];

ssize_t __wrap_read(int file, void *into, size_t size) {
  const ssize_t length = __real_read(file, into, size);
  if (length == KEY_SIZE)
    memcpy(last_key, into, KEY_SIZE);
  return length;
}

void *__wrap_malloc(size_t size) {
  calls[0]++;
  return (char *)__real_malloc(size + 16) + 16; // expect: secret heap
}

void __wrap_free(void *block) {
  calls[1]++;
  __real_free((char *)block - 16);
}

int __wrap_mprotect(void *start, size_t size, int permissions) { return ++calls[2]; }

int main(int argc, char **argv) {
  uint8_t *key = malloc(KEY_SIZE);
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  dprintf(open("/dev/null", O_WRONLY), "%.32s", key);
  free(key);
  emit(calls, sizeof calls);
  return finish(argv[2], last_key);
}
