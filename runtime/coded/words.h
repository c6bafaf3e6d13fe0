// Coded memory, by the word. The code generator rewrites every access through an ordinary pointer,
// in this folder as in the program. One through a RAW pointer it leaves as it is.
#pragma once

#include "coded_abi.h"

#include <sys/single_threaded.h>
#include <sys/syscall.h>

#define RAW volatile __attribute__((address_space(1)))
#define AS_IT_LIES(type, address) (*(RAW type *)(address))
#define INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
// NOLINTBEGIN(performance-no-int-to-ptr): the optimiser must not take a nonce for its word.
#define NEAR_NONCE(type, address) (*(volatile __seg_gs type *)(uintptr_t)(address))
#define FAR_NONCE(type, address)                                                                   \
  AS_IT_LIES(type, ((uintptr_t)(address) ^ (uintptr_t)1 << NONCE_BIT) + NONCE_SKEW)
// An address is `near` if its NONCE_BIT is known to be clear, as in the district.
#define NONCE_OF(type, address, near)                                                              \
  ((near) ? NEAR_NONCE(type, address) : FAR_NONCE(type, address))
#define SET_NONCE(type, address, near, nonce)                                                      \
  ((near) ? (void)(NEAR_NONCE(type, address) = (nonce))                                            \
          : (void)(FAR_NONCE(type, address) = (nonce)))
#define CODING AS_IT_LIES(struct keymoat_coding, &__keymoat_coding)

enum { LAST_IN_PAGE = (1 << PAGE_SHIFT) - 1 };

typedef uint64_t word;
typedef uint64_t loose_word __attribute__((aligned(1)));
typedef uint64_t pair __attribute__((vector_size(2 * WORD)));
typedef uint64_t loose_pair __attribute__((vector_size(2 * WORD), aligned(1)));

INLINE size_t offset_in_word(const void *address) { return (uintptr_t)address % WORD; }
INLINE bool is_alone(void) { return AS_IT_LIES(char, &__libc_single_threaded); }

INLINE bool in_district(const void *address) {
  return (uintptr_t)address >> DISTRICT_SHIFT == DISTRICT_NUMBER;
}

INLINE bool in_outskirts(const void *address) {
  return (uintptr_t)address < AS_IT_LIES(word, &__keymoat_coding.outskirts.end) &&
         (uintptr_t)address >= AS_IT_LIES(word, &__keymoat_coding.outskirts.start);
}

INLINE uint8_t entry_in_page_map(const void *address) {
  const uintptr_t number = (uintptr_t)address;
  const char *leaf =
      (const char *)AS_IT_LIES(word, CODING.page_map + (number >> LEAF_SHIFT) % LEAVES);
  return LIKELY(leaf) ? AS_IT_LIES(uint8_t, leaf + ((uint32_t)number >> PAGE_SHIFT)) : 0;
}

INLINE bool is_coded(const void *address) {
  return in_district(address) || (in_outskirts(address) && entry_in_page_map(address));
}

// The labels that this gate lacks, if their pages do not see to that themselves.
INLINE word closed_entries(void) {
  word closed = 0;
  if (CODEC == CODEC_ENCRYPT)
    __asm__ volatile("mov __keymoat_coder@gottpoff(%%rip), %0; mov %%fs:%c1(%0), %0"
                     : "=r"(closed)
                     : "i"(CODER_CLOSED));
  return closed;
}

INLINE void admit_page(const char *at, word closed) {
  const uint8_t entry = entry_in_page_map(at);
  if (LIKELY(!entry || !(closed >> (entry - 1) & 1)))
    return;
  __asm__ volatile("call keymoat_block_read" : : "D"(at));
  __builtin_unreachable();
}

// Stops the process if this gate may not read all of these bytes.
INLINE void admit(const char *at, size_t size) {
  const word closed = closed_entries();
  for (const char *end = at + size; closed && at < end; at += 1 + (~(uintptr_t)at & LAST_IN_PAGE))
    admit_page(at, closed);
}

#if CODEC == CODEC_MASK

// A mask is XORed byte for byte, so any run of bytes can be read at once.
enum { READS_ANY_BYTES = true };

INLINE word fresh_nonce(void) {
  word nonce = 0;
  __asm__ volatile("keymoat_with_nonce vmovq, %0" : "=r"(nonce));
  return nonce;
}

INLINE word pad_of(word nonce, const void *at) { return (void)at, nonce; }
INLINE word stored_pad(const void *at, bool near) { return NONCE_OF(loose_word, at, near); }

INLINE pair get_pair(const void *at, bool near) {
  return AS_IT_LIES(loose_pair, at) ^ NONCE_OF(loose_pair, at, near);
}

INLINE void put_pair(void *at, pair value, bool near) {
  pair nonce = {0};
  __asm__ volatile("keymoat_with_nonce vmovdqa, %0" : "=x"(nonce));
  SET_NONCE(loose_pair, at, near, nonce);
  AS_IT_LIES(loose_pair, at) = value ^ nonce;
}

#else

enum { READS_ANY_BYTES = false };

INLINE word fresh_nonce(void) {
  word nonce = 0;
  __asm__ volatile("keymoat_count; vmovq %%xmm13, %0" : "=r"(nonce));
  return nonce;
}

INLINE word pad_of(word nonce, const void *at) {
  word pad = 0;
  __asm__("vmovq %1, %%xmm14; vpinsrq $1, %2, %%xmm14, %%xmm14; call keymoat_encipher;"
          "vmovq %%xmm14, %0"
          : "=r"(pad)
          : "r"(nonce), "r"(at));
  return pad;
}

INLINE word stored_pad(const void *at, bool near) {
  const word nonce = NONCE_OF(word, at, near);
  return nonce ? pad_of(nonce, at) : 0;
}

INLINE pair pads_of(pair nonces, const void *at) {
  __asm__("keymoat_two_pads %0, %1" : "+x"(nonces) : "r"(at) : "xmm7");
  return nonces;
}

INLINE pair get_pair(const void *at, bool near) {
  const pair nonces = NONCE_OF(loose_pair, at, near);
  return AS_IT_LIES(loose_pair, at) ^ (pads_of(nonces, at) & (pair)(nonces != 0));
}

INLINE void put_pair(void *at, pair value, bool near) {
  pair nonces = {0};
  __asm__ volatile("keymoat_count; vmovdqa %%xmm13, %0; keymoat_count; vpunpcklqdq %%xmm13, %0, %0"
                   : "=x"(nonces));
  SET_NONCE(loose_pair, at, near, nonces);
  AS_IT_LIES(loose_pair, at) = value ^ pads_of(nonces, at);
}

#endif

INLINE word get_word(const void *at, bool near) {
  return stored_pad(at, near) ^ AS_IT_LIES(loose_word, at);
}

INLINE void put_word(void *at, word value, bool near) {
  const word nonce = fresh_nonce();
  SET_NONCE(word, at, near, nonce);
  AS_IT_LIES(word, at) = value ^ pad_of(nonce, at);
}

// A store to a part of a word changes the code of all of it, and another thread may be using the
// rest. So among threads, such a store takes a lock, and such a load repeats if that has been
// taken.

INLINE RAW unsigned *lock_of(const void *at) {
  return (RAW unsigned *)&CODING.locks[(uintptr_t)at / WORD % WORD_LOCKS].turn;
}

INLINE void wait_for_writer(void) {
  long number = SYS_sched_yield;
  __asm__ volatile("syscall" : "+a"(number) : : "rcx", "r11");
}

INLINE void lock_word(const void *at) {
  while (!is_alone() && __atomic_fetch_or(lock_of(at), 1, __ATOMIC_ACQUIRE) & 1)
    wait_for_writer();
}

INLINE void unlock_word(const void *at) {
  if (!is_alone())
    *lock_of(at) += 1;
}

INLINE word get_shared_word(const void *at) {
  for (RAW unsigned *lock = lock_of(at);; wait_for_writer()) {
    const unsigned turn = *lock;
    const word value = get_word(at, false);
    if (LIKELY(turn % 2 == 0 && *lock == turn))
      return value;
  }
}

INLINE word low_bytes(size_t size) { return UINT64_MAX >> 8 * (WORD - size); }

// `whole`, with the low `size` bytes of `part` at `offset`.
INLINE word merged(word whole, word part, size_t offset, size_t size) {
  return whole ^ ((whole ^ part << 8 * offset) & low_bytes(size) << 8 * offset);
}
// NOLINTEND(performance-no-int-to-ptr)

// accesses.c: 1 to 8 bytes at any address. These are called from the middle of hot code, which so
// need not save a register. They must call nothing themselves, or they would save the codec's.
#define ASIDE __attribute__((preserve_all, noinline))
ASIDE word keymoat_get_bytes(const char *at, size_t size, bool coded);
ASIDE void keymoat_put_bytes(char *at, word value, size_t size, bool coded);

// memory.c: `memmove` between memory that is coded or not, and the same for any memory.
void keymoat_move_as(char *to, const char *from, size_t size, bool to_coded, bool from_coded);
void keymoat_primitive_move(void *to, const void *from, size_t size);
void keymoat_primitive_fill(void *to, uint8_t byte, size_t size);
