// In a masked or encrypted process, each word of protected memory has a nonce at a fixed distance.
// A nonce says nothing of its word, so it is ordinary
// memory. While it is 0, the word is plain.

#include "pages.h"

#include <asm/prctl.h>
#include <errno.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

static bool threads_inherit_distance;

struct keymoat_coding keymoat_coding = {.outskirts.start = UINTPTR_MAX};
extern struct keymoat_coding __keymoat_coding __attribute__((alias("keymoat_coding")));

static void load_distance(void) {
  if ((errno = (int)-keymoat_system_call(SYS_arch_prctl, ARCH_SET_GS,
                                         1L << NONCE_BIT, 0, 0, 0, 0)))
    keymoat_die("cannot set the GS segment");
}

void keymoat_start_nonces(void) {
  keymoat_coding.page_map = keymoat_leaves;
  threads_inherit_distance = __libc_single_threaded;
  load_distance();
}

void keymoat_reach_nonces(void) {
  if (!threads_inherit_distance)
    load_distance();
}

static char *end_of_run(char *start, const char *end) {
  char *page = start + PAGE;
  while (page < end && keymoat_pages_are_protected(page) == keymoat_pages_are_protected(start))
    page += PAGE;
  return page;
}

static void note_outskirts(uintptr_t start, uintptr_t end) {
  struct keymoat_span *bounds = &keymoat_coding.outskirts;
  if (start >> DISTRICT_SHIFT == DISTRICT_NUMBER && end >> DISTRICT_SHIFT == DISTRICT_NUMBER)
    return;
  bounds->start = start < bounds->start ? start : bounds->start;
  bounds->end = end > bounds->end ? end : bounds->end;
}

bool keymoat_add_nonces(char *start, const char *end) {
  enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE };
  note_outskirts((uintptr_t)start, (uintptr_t)end);
  for (char *run = start, *next = NULL; run < end; run = next) {
    next = end_of_run(run, end);
    if (!keymoat_pages_are_protected(run) &&
        mmap(nonces_of(run), next - run, READ_WRITE, FLAGS, -1, 0) != nonces_of(run))
      return false;
  }
  return true;
}

void keymoat_remove_nonces(char *start, const char *end) {
  for (char *run = start, *next = NULL; run < end; run = next) {
    next = end_of_run(run, end);
    if (keymoat_pages_are_protected(run))
      munmap(nonces_of(run), next - run);
  }
}

// libc's `memset` may overwrite the registers that hold the key, which is dear to load again.
void keymoat_clear_nonces(void *start, size_t size) {
  typedef uint64_t pair __attribute__((vector_size(2 * WORD), aligned(WORD)));
  for (size_t at = 0; at < size; at += sizeof(pair))
    *(volatile pair *)(nonces_of(start) + at) = (pair){0};
}
