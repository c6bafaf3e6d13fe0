// What the code generator puts in place of a load or a store. It inlines each `keymoat_primitive_`
// function, with constants for all that it knows (layout.h), so only the likely paths remain.

#include "words.h"

#define PRIMITIVE __attribute__((always_inline))

typedef uint16_t loose_16 __attribute__((aligned(1)));
typedef uint32_t loose_32 __attribute__((aligned(1)));

// For 1, 2, 4 or 8 bytes.
INLINE word get_plain(const char *at, size_t size) {
  return size == 1   ? AS_IT_LIES(uint8_t, at)
         : size == 2 ? AS_IT_LIES(loose_16, at)
         : size == 4 ? AS_IT_LIES(loose_32, at)
                     : AS_IT_LIES(loose_word, at);
}

INLINE void put_plain(char *at, word value, size_t size) {
  if (size == 1)
    AS_IT_LIES(uint8_t, at) = value;
  else if (size == 2)
    AS_IT_LIES(loose_16, at) = value;
  else if (size == 4)
    AS_IT_LIES(loose_32, at) = value;
  else
    AS_IT_LIES(loose_word, at) = value;
}

INLINE word get_bytes(const char *at, size_t size, bool coded) {
  const size_t offset = offset_in_word(at);
  word value = 0;
  if (coded) {
    value = get_shared_word(at - offset) >> 8 * offset;
    if (offset + size > WORD)
      value |= get_shared_word(at - offset + WORD) << 8 * (WORD - offset);
    return value & low_bytes(size);
  }
  if (!(size & (size - 1)))
    return get_plain(at, size);
  while (size--)
    value = value << 8 | AS_IT_LIES(uint8_t, at + size);
  return value;
}

INLINE void put_bytes(char *at, word value, size_t size, bool coded) {
  if (!coded && !(size & (size - 1)))
    return put_plain(at, value, size);
  for (size_t part = 0; size; size -= part, at += part, value >>= 8 * (part % WORD)) {
    const size_t offset = offset_in_word(at);
    part = !coded ? 1 : size < WORD - offset ? size : WORD - offset;
    if (!coded) {
      put_plain(at, value, 1);
      continue;
    }
    lock_word(at);
    put_word(at - offset, merged(get_word(at - offset, false), value, offset, part), false);
    unlock_word(at);
  }
}

ASIDE word keymoat_get_bytes(const char *at, size_t size, bool coded) {
  return get_bytes(at, size, coded);
}

ASIDE void keymoat_put_bytes(char *at, word value, size_t size, bool coded) {
  put_bytes(at, value, size, coded);
}

ASIDE __attribute__((cold)) static word load_slowly(const char *at, size_t size) {
  return get_bytes(at, size, is_coded(at));
}

ASIDE __attribute__((cold)) static void store_slowly(char *at, word value, size_t size) {
  put_bytes(at, value, size, is_coded(at));
}

INLINE bool takes_coded_path(const char *at, int coded) {
  if (coded == CODED_MAYBE)
    return in_district(at);
  return coded >= CODED_NEAR || (coded == CODED_MOSTLY && LIKELY(in_district(at)));
}

INLINE bool takes_plain_path(const char *at, int coded) {
  return coded == CODED_NEVER ||
         (coded <= CODED_MAYBE && LIKELY(!in_district(at)) && LIKELY(!in_outskirts(at)));
}

// Where the offset is not known, an access that is not aligned takes the slow path.
INLINE bool keeps_to_words(const char *at, size_t size, size_t offset) {
  if (offset == ANY_OFFSET)
    return LIKELY(offset_in_word(at) % (size < WORD ? size : WORD) == 0);
  return offset == 0 || offset + size <= WORD;
}

INLINE size_t offset_of(const char *at, size_t size, size_t offset) {
  return offset != ANY_OFFSET ? offset : size < WORD ? offset_in_word(at) : 0;
}

INLINE bool needs_no_lock(bool is_whole, int shares) {
  return shares == SHARES_NOTHING || (is_whole && shares == SHARES_NEIGHBOURS) ||
         LIKELY(is_alone());
}

INLINE bool writes_quickly(const char *at, size_t size, size_t offset, int shares) {
  return keeps_to_words(at, size, offset) && needs_no_lock(size >= WORD, shares);
}

INLINE bool reads_quickly(const char *at, size_t size, size_t offset, int shares) {
  if (!READS_ANY_BYTES)
    return writes_quickly(at, size, offset, shares);
  return (size >= WORD && shares == SHARES_NEIGHBOURS && keeps_to_words(at, size, offset)) ||
         needs_no_lock(false, shares);
}

INLINE word get_masked(const char *at, size_t size, bool near) {
  return size == 1   ? AS_IT_LIES(uint8_t, at) ^ NONCE_OF(uint8_t, at, near)
         : size == 2 ? AS_IT_LIES(loose_16, at) ^ NONCE_OF(loose_16, at, near)
         : size == 4 ? AS_IT_LIES(loose_32, at) ^ NONCE_OF(loose_32, at, near)
                     : get_word(at, near);
}

// The bytes of the result above `size` may be anything.
PRIMITIVE word keymoat_primitive_load(const char *at, size_t size, size_t offset, int coded,
                                      int shares) {
  if (takes_coded_path(at, coded)) {
    const bool near = coded != CODED_GLOBAL;
    const size_t within = offset_of(at, size, offset);
    if (reads_quickly(at, size, offset, shares))
      return READS_ANY_BYTES ? get_masked(at, size, near)
                             : get_word(at - within, near) >> 8 * within;
  } else if (takes_plain_path(at, coded)) {
    return get_plain(at, size);
  }
  return load_slowly(at, size);
}

PRIMITIVE void keymoat_primitive_store(char *at, word value, size_t size, size_t offset, int coded,
                                       int shares) {
  if (takes_coded_path(at, coded)) {
    const bool near = coded != CODED_GLOBAL;
    const size_t within = offset_of(at, size, offset);
    char *whole = at - within;
    if (writes_quickly(at, size, offset, shares))
      return put_word(
          whole, size == WORD ? value : merged(get_word(whole, near), value, within, size), near);
  } else if (takes_plain_path(at, coded)) {
    return put_plain(at, value, size);
  }
  store_slowly(at, value, size);
}

// A vector of narrow integers often lies across three words. The slow way would cost it more in
// saved registers than in the access itself.

INLINE pair get_straddling_pair(const char *at, size_t within, bool near) {
  const pair front = get_pair(at - within, near);
  const pair back = {front[1], get_word(at - within + sizeof(pair), near)};
  return front >> 8 * within | back << 8 * (WORD - within);
}

INLINE void put_straddling_pair(char *at, pair value, size_t within, bool near) {
  char *first = at - within, *last = first + sizeof(pair);
  const size_t rest = WORD - within;
  const pair before = {get_word(first, near) << 8 * rest, value[0]};
  put_pair(first, before >> 8 * rest | value << 8 * within, near);
  put_word(last, merged(get_word(last, near), value[1] >> 8 * rest, 0, within), near);
}

INLINE size_t straddles_by(const char *at, size_t offset, int shares) {
  return needs_no_lock(false, shares) ? offset_of(at, 1, offset) : 0;
}

PRIMITIVE pair keymoat_primitive_load_pair(const char *at, size_t offset, int coded, int shares) {
  if (takes_coded_path(at, coded)) {
    if (reads_quickly(at, sizeof(pair), offset, shares))
      return get_pair(at, coded != CODED_GLOBAL);
    const size_t within = READS_ANY_BYTES ? 0 : straddles_by(at, offset, shares);
    if (within)
      return get_straddling_pair(at, within, coded != CODED_GLOBAL);
  } else if (takes_plain_path(at, coded)) {
    return AS_IT_LIES(loose_pair, at);
  }
  return (pair){load_slowly(at, WORD), load_slowly(at + WORD, WORD)};
}

PRIMITIVE void keymoat_primitive_store_pair(char *at, pair value, size_t offset, int coded,
                                            int shares) {
  if (takes_coded_path(at, coded)) {
    if (writes_quickly(at, sizeof(pair), offset, shares))
      return put_pair(at, value, coded != CODED_GLOBAL);
    const size_t within = straddles_by(at, offset, shares);
    if (within)
      return put_straddling_pair(at, value, within, coded != CODED_GLOBAL);
  } else if (takes_plain_path(at, coded)) {
    AS_IT_LIES(loose_pair, at) = value;
    return;
  }
  store_slowly(at, value[0], WORD);
  store_slowly(at + WORD, value[1], WORD);
}

// `admit`, for up to a page's worth.
PRIMITIVE void keymoat_primitive_admit(const char *at, size_t size) {
  const word closed = closed_entries();
  if (!closed)
    return;
  admit_page(at, closed);
  if (!LIKELY(((uintptr_t)at & LAST_IN_PAGE) + size - 1 <= LAST_IN_PAGE))
    admit_page(at + size - 1, closed);
}

// For the choice of a variant.
PRIMITIVE bool keymoat_primitive_is_alone(void) { return is_alone(); }
PRIMITIVE bool keymoat_primitive_is_plain(const char *at) { return !is_coded(at); }
// A program's globals lie low enough, and a library's do not.
PRIMITIVE bool keymoat_primitive_has_near_words(const char *at) {
  return !((uintptr_t)at & ((uintptr_t)1 << NONCE_BIT | (WORD - 1))) && is_coded(at);
}

// An atomic compare-and-swap of an aligned integer. It returns what was there.
word keymoat_primitive_swap(char *at, word expected, word wanted, size_t size) {
  if (!is_coded(at))
    return size == 1   ? __sync_val_compare_and_swap((RAW uint8_t *)at, expected, wanted)
           : size == 2 ? __sync_val_compare_and_swap((RAW uint16_t *)at, expected, wanted)
           : size == 4 ? __sync_val_compare_and_swap((RAW uint32_t *)at, expected, wanted)
                       : __sync_val_compare_and_swap((RAW word *)at, expected, wanted);
  const size_t offset = offset_in_word(at);
  lock_word(at);
  const word whole = get_word(at - offset, false), found = whole >> 8 * offset & low_bytes(size);
  put_word(at - offset, merged(whole, found == expected ? wanted : found, offset, size), false);
  unlock_word(at);
  return found;
}
