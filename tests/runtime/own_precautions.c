// A program's own care for its key succeeds, and takes nothing from the protection.
// status: 0
// plain status: 9
// flags: -D_GNU_SOURCE
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "misuse.h"

enum { PAGE = 4096 };

static void check_protected(const uint8_t *place) {
  CHECK(!is_readable(place) && has_flag(place, "lo") && has_flag(place, "dd"));
}

static uint8_t *new_pages(size_t size) {
  uint8_t *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
#pragma tainter cryptotag(pages)
  CHECK(getrandom(pages, KEY_SIZE, 0) == KEY_SIZE);
  return pages;
}

int main(void) {
  static _Alignas(PAGE) uint8_t ordinary[PAGE];
  uint8_t *key = new_key(), *pages = new_pages(3 * PAGE), copy[KEY_SIZE];
  CHECK(mlock(key, KEY_SIZE) == 0 && mlock(pages, 3 * PAGE) == 0 && mlock2(key, 1, 0) == 0);
  CHECK(munlock(key, KEY_SIZE) == 0 && syscall(SYS_munlock, pages, PAGE) == 0);
  CHECK(madvise(pages, PAGE, MADV_DODUMP) == 0 && madvise(pages + 1, PAGE, MADV_DODUMP) == -1);
  check_protected(key), check_protected(pages);

  CHECK(mlock(ordinary, 1) == 0 && has_flag(ordinary, "lo"));
  CHECK(munlockall() == 0 && !has_flag(ordinary, "lo"));
  check_protected(key), check_protected(pages);

  memcpy(copy, pages, KEY_SIZE);
  uint8_t *larger = mremap(pages, 3 * PAGE, 64 * PAGE, MREMAP_MAYMOVE);
  CHECK(larger != MAP_FAILED && memcmp(copy, larger, KEY_SIZE) == 0);
  memcpy(larger + 63 * PAGE, copy, KEY_SIZE);
  check_protected(larger), check_protected(larger + 63 * PAGE);
  CHECK(mremap(larger, 64 * PAGE, 2 * PAGE, 0) == larger);
  uint8_t *target = mmap(NULL, 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint8_t *moved = mremap(larger, 2 * PAGE, 2 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, target);
  CHECK(moved == target && memcmp(copy, moved, KEY_SIZE) == 0);
  check_protected(moved);

  CHECK(madvise(moved, PAGE, MADV_DONTNEED) == 0 && moved[0] == 0 && moved[9] == 0);
  check_protected(moved);

  int status = 0;
  CHECK(madvise(moved, PAGE, MADV_DONTFORK) == 0);
  if (!fork())
    _exit(memcmp(key, key + 16, 16) == 0);
  CHECK(wait(&status) > 0 && status == 0);
}
