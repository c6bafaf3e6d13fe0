// Copying, filling and comparing memory.

#include "versions.h"

INLINE void move_bytes(char *to, const char *from, size_t size, bool to_coded, bool from_coded) {
  if (size)
    keymoat_put_bytes(to, keymoat_get_bytes(from, size, from_coded), size, to_coded);
}

INLINE size_t up_to_word(const char *address, size_t size) {
  const size_t rest = -(uintptr_t)address % WORD;
  return rest < size ? rest : size;
}

// The words of `to` are whole, so no other thread has a part in them.
INLINE void move_words(char *to, const char *from, size_t count, ptrdiff_t step, bool to_coded,
                       bool from_coded) {
  const bool is_quick = !offset_in_word(from) || (READS_ANY_BYTES && is_alone());
  for (; to_coded && from_coded && is_quick && step > 0 && count >= 2; count -= 2) {
    put_pair(to, get_pair(from, false), false);
    to += sizeof(pair), from += sizeof(pair);
  }
  for (; count--; to += step, from += step) {
    const word value = !from_coded ? AS_IT_LIES(loose_word, from)
                       : is_quick  ? get_word(from, false)
                                   : keymoat_get_bytes(from, WORD, true);
    if (to_coded)
      put_word(to, value, false);
    else
      AS_IT_LIES(word, to) = value;
  }
}

void keymoat_move_as(char *to, const char *from, size_t size, bool to_coded, bool from_coded) {
  enum { WORTH_A_STRING_MOVE = 64 };
  const bool goes_backward = to != from && (uintptr_t)to - (uintptr_t)from < size;
  if (!to_coded && !from_coded && !goes_backward && size >= WORTH_A_STRING_MOVE) {
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return;
  }
  admit(from, from_coded ? size : 0);
  const size_t head = up_to_word(to, size), tail = (size - head) % WORD, end = size - tail;
  if (goes_backward) {
    move_bytes(to + end, from + end, tail, to_coded, from_coded);
    move_words(to + end - WORD, from + end - WORD, (end - head) / WORD, -WORD, to_coded,
               from_coded);
    move_bytes(to, from, head, to_coded, from_coded);
  } else {
    move_bytes(to, from, head, to_coded, from_coded);
    move_words(to + head, from + head, (end - head) / WORD, WORD, to_coded, from_coded);
    move_bytes(to + end, from + end, tail, to_coded, from_coded);
  }
}

void keymoat_primitive_move(void *to, const void *from, size_t size) {
  keymoat_move_as(to, from, size, is_coded(to), is_coded(from));
}

// Zeros are coded too: whether a buffer is cleared may depend on a secret.
void keymoat_primitive_fill(void *to, uint8_t byte, size_t size) {
  if (!is_coded(to)) {
    __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
    return;
  }
  const word pattern = byte * (UINT64_MAX / UINT8_MAX);
  const size_t head = up_to_word(to, size);
  char *at = to, *end = at + size;
  if (head)
    keymoat_put_bytes(at, pattern, head, true);
  for (at += head; end - at >= (ptrdiff_t)sizeof(pair); at += sizeof(pair))
    put_pair(at, (pair){pattern, pattern}, false);
  if (end - at >= WORD)
    put_word(at, pattern, false), at += WORD;
  if (at < end)
    keymoat_put_bytes(at, pattern, end - at, true);
}

// The runtime's copier. Its block is plain.
uint32_t SUPPORT(transfer)(void *block) {
  const RAW struct keymoat_transfer *wish = (RAW struct keymoat_transfer *)block;
  char *to = wish->to;
  const char *from = wish->from;
  if (from)
    keymoat_move_as(to, from, wish->size, !wish->to_is_plain && is_coded(to),
                    !wish->from_is_plain && is_coded(from));
  else
    keymoat_primitive_fill(to, wish->fill, wish->size);
  return 0;
}

// These become intrinsics, which the optimiser understands and the code generator expands.

void *VERSION(memmove)(void *to, const void *from, size_t size) {
  return __builtin_memmove(to, from, size);
}
void *VERSION(memmove_chk)(void *to, const void *from, size_t size, size_t room) {
  return __builtin_memmove(to, from, within(size, room));
}
void *VERSION(mempcpy)(char *to, const void *from, size_t size) {
  return (char *)__builtin_memmove(to, from, size) + size;
}
void *VERSION(mempcpy_chk)(char *to, const void *from, size_t size, size_t room) {
  return VERSION(mempcpy)(to, from, within(size, room));
}
void VERSION(bcopy)(const void *from, void *to, size_t size) { __builtin_memmove(to, from, size); }

void *VERSION(memset)(void *to, int byte, size_t size) { return __builtin_memset(to, byte, size); }
void *VERSION(memset_chk)(void *to, int byte, size_t size, size_t room) {
  return __builtin_memset(to, byte, within(size, room));
}
void VERSION(bzero)(void *to, size_t size) { keymoat_primitive_fill(to, 0, size); }
void VERSION(bzero_chk)(void *to, size_t size, size_t room) {
  keymoat_primitive_fill(to, 0, within(size, room));
}

// It reads all the bytes, so that what it stores on the way does not tell where they differ.
int VERSION(memcmp)(const uint8_t *one, const uint8_t *other, size_t size) {
  int order = 0;
  while (size--) {
    const int difference = one[size] - other[size];
    order = difference | (order & -!difference);
  }
  return order;
}

const void *VERSION(memchr)(const uint8_t *bytes, int wanted, size_t size) {
  for (; size--; bytes++)
    if (*bytes == (uint8_t)wanted)
      return bytes;
  return NULL;
}

const void *VERSION(rawmemchr)(const void *bytes, int wanted) {
  return VERSION(memchr)(bytes, wanted, SIZE_MAX);
}

const void *VERSION(memrchr)(const uint8_t *bytes, int wanted, size_t size) {
  while (size--)
    if (bytes[size] == (uint8_t)wanted)
      return bytes + size;
  return NULL;
}

const void *VERSION(memmem)(const uint8_t *bytes, size_t size, const void *wanted, size_t length) {
  for (size_t at = 0; length <= size && at <= size - length; at++)
    if (VERSION(memcmp)(bytes + at, wanted, length) == 0)
      return bytes + at;
  return NULL;
}

void *VERSION(memccpy)(uint8_t *to, const uint8_t *from, int last, size_t size) {
  while (size--)
    if ((*to++ = *from++) == (uint8_t)last)
      return to;
  return NULL;
}
