// The blocks that libc allocates for itself while it works on a secret. It calls the allocator
// through a table, so that programs can replace that, and the runtime puts itself in between.
//
// The blocks are protected where it is known that libc keeps none of them. Where it may, as for a
// time zone or a translation that it loads on the way, they are ordinary, and wiped when it frees
// them.

#include "libc.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

struct scratch_block {
  struct scratch_block *next;
  void *start;
  size_t size;
};

_Thread_local struct scratch keymoat_scratch;

// A signal handler runs outside the gate.
static bool is_protecting(void) {
  return keymoat_scratch.mode == SCRATCH_PROTECTED && keymoat_in_gate();
}

static void *remember(void *start, size_t size) {
  struct scratch *scratch = &keymoat_scratch;
  if (!start || scratch->mode != SCRATCH_WIPED)
    return start;
  struct scratch_block *note = malloc(sizeof *note);
  if (!note) {
    free(start);
    return NULL;
  }
  *note = (struct scratch_block){scratch->to_wipe, start, size};
  scratch->to_wipe = note;
  return start;
}

static struct scratch_block *note_of(const void *start) {
  const struct scratch *scratch = &keymoat_scratch;
  struct scratch_block *note = start && scratch->mode == SCRATCH_WIPED ? scratch->to_wipe : NULL;
  while (note && note->start != start)
    note = note->next;
  return note;
}

static void forget_blocks(void) {
  struct scratch *scratch = &keymoat_scratch;
  for (struct scratch_block *note = NULL; (note = scratch->to_wipe); free(note))
    scratch->to_wipe = note->next;
}

static void *libc_malloc(size_t size) {
  return is_protecting() ? __keymoat_malloc(size) : remember(malloc(size), size);
}

static void *libc_calloc(size_t count, size_t size) {
  return is_protecting() ? __keymoat_calloc(count, size)
                         : remember(calloc(count, size), count * size);
}

static void libc_free(void *start) {
  struct scratch_block *note = note_of(start);
  if (note) {
    explicit_bzero(start, note->size);
    note->start = NULL;
  }
  __keymoat_free(start);
}

static void *libc_realloc(void *start, size_t size) {
  if (!start)
    return libc_malloc(size);
  if (keymoat_in_heap(start))
    return __keymoat_realloc(start, size);
  const struct scratch_block *note = note_of(start);
  if (!note)
    return realloc(start, size);
  void *moved = libc_malloc(size);
  if (moved) {
    memcpy(moved, start, size < note->size ? size : note->size);
    libc_free(start);
  }
  return moved;
}

static void *stand_in_for(const char *name) {
  return strcmp(name, "malloc") == 0    ? (void *)libc_malloc
         : strcmp(name, "calloc") == 0  ? (void *)libc_calloc
         : strcmp(name, "realloc") == 0 ? (void *)libc_realloc
         : strcmp(name, "free") == 0    ? (void *)libc_free
                                        : NULL;
}

static void redirect(void) { keymoat_redirect_libc(stand_in_for); }

void keymoat_prepare_scratch(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, redirect);
}

// A call that was left by a jump has not forgotten its blocks.
static void switch_to(enum scratch_mode mode) {
  const int saved_errno = errno;
  keymoat_prepare_scratch();
  forget_blocks();
  if (mode == SCRATCH_PROTECTED) // This loads the locale's converter, which libc keeps.
    (void)mbrtowc(NULL, NULL, 0, &(mbstate_t){0});
  keymoat_scratch.mode = mode;
  errno = saved_errno;
}

void __keymoat_protect_scratch(const void *unused) {
  (void)unused;
  switch_to(SCRATCH_PROTECTED);
}

void __keymoat_wipe_scratch(const void *unused) {
  (void)unused;
  switch_to(SCRATCH_WIPED);
}

void __keymoat_end_scratch(const void *unused) {
  (void)unused;
  switch_to(SCRATCH_ORDINARY);
}

void keymoat_with_scratch(keymoat_body *body, void *block, keymoat_label opened,
                          keymoat_label home) {
  const keymoat_label label_before = __keymoat_new_label;
  switch_to(SCRATCH_PROTECTED);
  __keymoat_new_label = home;
  __keymoat_enter(body, block, keymoat_join_labels(opened, home));
  __keymoat_new_label = label_before;
  switch_to(SCRATCH_ORDINARY);
}
