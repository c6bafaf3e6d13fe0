// Protected pointers that come from, or go to, code that was not analysed.

#include "runtime.h"

#include <stdlib.h>
#include <string.h>

int __keymoat_is_protected(const void *address) {
  return keymoat_in_heap(address) || keymoat_pages_are_protected(address);
}

int __keymoat_needs_key(const void *argument) {
  return !keymoat_thread.stays_open && __keymoat_is_protected(argument);
}

struct call {
  keymoat_body *body;
  void *block;
};

static uint32_t call_staying_open(void *block) {
  const struct call *call = block;
  keymoat_thread.stays_open = true;
  const uint32_t exit = call->body(call->block);
  keymoat_thread.stays_open = false;
  return exit;
}

uint32_t __keymoat_stay_open(keymoat_body *body, void *block, uint32_t label) {
  return __keymoat_enter(call_staying_open, &(struct call){body, block}, label);
}

void *__keymoat_lend(void *buffer, size_t size) {
  if (!__keymoat_is_protected(buffer))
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
