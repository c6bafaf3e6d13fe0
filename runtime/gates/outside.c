// Protected pointers that come from, or go to, code that was not analysed.

#include "gates.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

int __keymoat_needs_key(const void *argument) {
  const struct stacks *stacks = keymoat_thread.stacks;
  return __keymoat_is_protected(argument) &&
         !(keymoat_in_gate() && stacks->stays_open &&
           includes(stacks->opens, __keymoat_widen(0, argument)));
}

int __keymoat_can_leave(void) { return keymoat_in_gate() && !keymoat_thread.stacks->stays_open; }

enum { MOST_UNITS = 64 };
static struct dl_find_object units[MOST_UNITS];
// Such a unit's callbacks open the key for what a library gives them.
static bool follows_summaries[MOST_UNITS];
static atomic_size_t unit_count;

// Constructors call this, under the loader's lock.
void __keymoat_note_unit(const char *inside) {
  errno = unit_count == MOST_UNITS ? E2BIG : errno;
  if (unit_count == MOST_UNITS || _dl_find_object((void *)inside, &units[unit_count]))
    keymoat_die("cannot keep track of another hardened library");
  __keymoat_start();
  if (keymoat_codec_of(inside) != keymoat_settings.codec)
    keymoat_refuse("the hardened parts of a process must all be linked with the same ",
                   "--keymoat-protect, and these are not");
  if (!keymoat_seals() && keymoat_asks_for_seals(inside) &&
      keymoat_number_in("KEYMOAT_SEAL", 1, 0, 1))
    keymoat_refuse("a library that was linked with --keymoat-seal has come too late; ",
                   "start the program with KEYMOAT_SEAL=1");
  follows_summaries[unit_count] = keymoat_check_summaries(inside);
  unit_count++;
}

// Its number, or -1.
static ptrdiff_t unit_with(const void *code) {
  for (ptrdiff_t unit = (ptrdiff_t)unit_count - 1; unit >= 0; unit--)
    if (units[unit].dlfo_map_start <= code && code < units[unit].dlfo_map_end)
      return unit;
  return -1;
}

HOT KEYMOAT_QUESTION int __keymoat_is_outside(const void *code) { return unit_with(code) < 0; }

void keymoat_run_closed(keymoat_body *body, void *block, size_t size) {
  if (!keymoat_in_gate()) {
    body(block);
    return;
  }
  struct keymoat_stacks saved;
  __keymoat_save_stacks(&saved);
  void *copy = memcpy(__keymoat_ordinary_local(size, STACK_ALIGNMENT), block, size);
  const uint32_t stayed_open = saved.owner->stays_open;
  saved.owner->stays_open = 0;
  __keymoat_leave(body, copy);
  memcpy(block, copy, size);
  __keymoat_restore_stacks(&saved);
  saved.owner->stays_open = stayed_open;
}

struct open_call {
  keymoat_body *body;
  void *block;
};

void keymoat_begin_staying_open(void) { keymoat_thread.stacks->stays_open += keymoat_in_gate(); }

void keymoat_end_staying_open(void) {
  keymoat_thread.stacks->stays_open -= keymoat_thread.stacks->stays_open > 0;
}

static uint32_t call_staying_open(void *block) {
  const struct open_call *call = block;
  keymoat_begin_staying_open();
  const uint32_t exit = call->body(call->block);
  keymoat_end_staying_open();
  return exit;
}

uint32_t __keymoat_stay_open(keymoat_body *body, void *block, keymoat_label label) {
  return __keymoat_enter(call_staying_open, &(struct open_call){body, block}, label);
}

void *__keymoat_lend(void *buffer, size_t size, const void *callback) {
  if (!__keymoat_is_protected(buffer))
    return buffer;
  const ptrdiff_t unit = unit_with(callback);
  if (unit >= 0 && follows_summaries[unit])
    return buffer;
  void *copy = malloc(size + 1);
  if (!copy)
    keymoat_die("cannot copy a buffer for a callback");
  keymoat_copy(copy, buffer, size);
  return copy;
}

void __keymoat_take_back(void *buffer, void *copy, size_t size) {
  if (copy == buffer)
    return;
  keymoat_copy(buffer, copy, size);
  explicit_bzero(copy, size);
  free(copy);
}

enum { COPIES = 1024 };

void *__keymoat_show(void *bytes, size_t size) {
  enum { MOST_BYTES = 64 };
  static _Alignas(STACK_ALIGNMENT) char copies[COPIES][MOST_BYTES] LARGE;
  static atomic_size_t made;
  if (!__keymoat_is_protected(bytes))
    return bytes;
  char *copy = copies[made++ % COPIES];
  keymoat_copy(copy, bytes, size);
  return copy;
}

void __keymoat_export(void **bytes, const size_t *size) {
  static void *_Atomic copies[COPIES] LARGE;
  static atomic_size_t made;
  if (!bytes || !size || !__keymoat_is_protected(*bytes))
    return;
  *bytes = __keymoat_lend(*bytes, *size, NULL);
  void *oldest = atomic_exchange(&copies[made++ % COPIES], *bytes);
  if (oldest)
    explicit_bzero(oldest, malloc_usable_size(oldest));
  free(oldest);
}
