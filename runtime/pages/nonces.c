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
                                         (1L << NONCE_BIT) + NONCE_SKEW, 0, 0, 0, 0)))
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

// The pages that have the nonces of these words, and no others. The skew is no whole number of
// pages, so a run of words shares its first and its last one with its neighbours.
static struct span own_pages(char *start, char *end) {
  char *first = nonces_of(start) - NONCE_SKEW % PAGE, *last = first + (end - start);
  return (struct span){.start = first + PAGE * keymoat_pages_are_protected(start - PAGE),
                       .end = last + PAGE * !keymoat_pages_are_protected(end)};
}

static void clear_shared_pages(char *start, char *end) {
  if (keymoat_pages_are_protected(start - PAGE))
    keymoat_clear_nonces(start, PAGE - NONCE_SKEW % PAGE);
  if (keymoat_pages_are_protected(end))
    keymoat_clear_nonces(end - NONCE_SKEW % PAGE, NONCE_SKEW % PAGE);
}

bool keymoat_add_nonces(char *start, const char *end) {
  enum { FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE };
  note_outskirts((uintptr_t)start, (uintptr_t)end);
  for (char *run = start, *next = NULL; run < end; run = next) {
    const struct span own = own_pages(run, next = end_of_run(run, end));
    if (!keymoat_pages_are_protected(run) && own.start < own.end &&
        mmap(own.start, own.end - own.start, READ_WRITE, FLAGS, -1, 0) != own.start)
      return false;
  }
  return true;
}

void keymoat_remove_nonces(char *start, const char *end) {
  for (char *run = start, *next = NULL; run < end; run = next) {
    const struct span own = own_pages(run, next = end_of_run(run, end));
    if (!keymoat_pages_are_protected(run))
      continue;
    clear_shared_pages(run, next);
    if (own.start < own.end)
      munmap(own.start, own.end - own.start);
  }
}

// A page and its nonces must become zeros together.
long keymoat_advise_nonces(char *start, size_t size, int advice) {
  char *end = start + round_up(size, PAGE);
  const struct span own = own_pages(start, end);
  if (advice == MADV_DONTNEED)
    clear_shared_pages(start, end);
  else if (advice != MADV_WIPEONFORK && advice != MADV_KEEPONFORK)
    return 0;
  else if (own.end - own.start <= end - start)
    return -EINVAL;
  return keymoat_system_call(SYS_madvise, (long)own.start, own.end - own.start, advice, 0, 0, 0);
}

// libc's `memset` may overwrite the registers that hold the key, which is dear to load again.
void keymoat_clear_nonces(void *start, size_t size) {
  typedef uint64_t pair __attribute__((vector_size(2 * WORD), aligned(WORD)));
  for (size_t at = 0; at < size; at += sizeof(pair))
    *(volatile pair *)(nonces_of(start) + at) = (pair){0};
}
