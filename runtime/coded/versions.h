// The coded versions of libc's functions. rules/libc/coded.dl says which stands in for which.
#pragma once

#include "words.h"

#define VERSION(name) keymoat_version_##name
// What the instrumenter calls, before the optimiser runs.
#define SUPPORT(name) keymoat_support_##name

// crossings.inc. The static chain has the function to call.
word keymoat_cross_out(word, word, word, word, word, word);
_Noreturn void __chk_fail(void);

// For the forms of _FORTIFY_SOURCE.
INLINE size_t within(size_t size, size_t room) {
  if (size > room)
    __chk_fail();
  return size;
}

size_t VERSION(strnlen)(const char *text, size_t most);
INLINE size_t length_of(const char *text) { return VERSION(strnlen)(text, SIZE_MAX); }

// Plaintext for one call of outside code lies in one block, a *stage*, which is taken from in
// parts.

INLINE size_t part_size(size_t size) { return (size + 2 * WORD) & -(2 * WORD); } // With a NUL.

INLINE char *take_part(char **next, size_t size) {
  *next += part_size(size);
  return *next - part_size(size);
}

INLINE char *copy_to_stage(char *part, const void *from, size_t size) {
  keymoat_move_as(part, from, size, false, is_coded(from));
  return part;
}

INLINE void copy_from_stage(void *to, const char *part, size_t size) {
  keymoat_move_as(to, part, size, is_coded(to), false);
}

// The length of what a function has written to a part that was all zeros.
INLINE size_t written_length(const char *part, size_t room) {
  while (room && !AS_IT_LIES(char, part + room - 1))
    room--;
  return room;
}

// A `va_list` that has all its arguments in memory.
struct argument_list {
  unsigned integers_taken, vectors_taken;
  char *next, *registers;
};

enum { LIST_SIZE = sizeof(struct argument_list), MOST_ARGUMENTS = 128 };

// Makes `part` a plain list of the arguments that follow it there.
INLINE char *start_list(char *part) {
  enum { ALL_INTEGERS = 48, ALL_VECTORS = 176 };
  RAW struct argument_list *list = (RAW struct argument_list *)part;
  list->integers_taken = ALL_INTEGERS, list->vectors_taken = ALL_VECTORS;
  return list->next = part + part_size(LIST_SIZE);
}

INLINE bool is_digit(char character) { return (unsigned)(character - '0') < 10; }

INLINE size_t take_number(const char **text) {
  size_t number = 0;
  for (; is_digit(**text); ++*text)
    number = 10 * number + (**text - '0');
  return number;
}

// In a format, the index that "N$" gives, or else the next in turn.
INLINE size_t take_position(const char **text, size_t *next) {
  const char *after = *text;
  const size_t number = take_number(&after);
  const size_t index = number && *after == '$' ? (*text = after + 1, number - 1) : (*next)++;
  if (index >= MOST_ARGUMENTS)
    __keymoat_refuse_call("printf or scanf", "a format for secrets may have 128 arguments");
  return index;
}

// The body of a variadic function, whose last parameter is `format`.
#define WITH_LIST(call)                                                                            \
  {                                                                                                \
    va_list list;                                                                                  \
    va_start(list, format);                                                                        \
    const int result = call;                                                                       \
    va_end(list);                                                                                  \
    return result;                                                                                 \
  }
