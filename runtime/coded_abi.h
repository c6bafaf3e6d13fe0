// What the code of runtime/coded/, which is linked into a masked or encrypted unit, needs of the
// runtime.
#pragma once

#include "abi.h"
#include "layout.h"

#include <assert.h>
#include <stdbool.h>

#pragma GCC visibility push(default)

enum { WORD = sizeof(uint64_t), WORD_LOCKS = 256 };

extern struct keymoat_coding {
  _Atomic(uint64_t) blocked;     // The signals that wait while coded code runs.
  atomic_int descriptors[2];     // The offsets of these files are the halves of the key.
  uint64_t check;                // A part of the block of zeros, encrypted.
  atomic_size_t stages;          // While there is one, `keymoat verify` expects plaintext.
  _Atomic(uint64_t) closable;    // The labels that a gate may lack: none, while there is only one.
  struct keymoat_span outskirts; // The bounds of the coded memory outside the district.
  _Atomic(uint8_t) *_Atomic *page_map;
  // Odd while a thread writes a part of a word.
  struct keymoat_word_lock {
    _Alignas(64) atomic_uint turn;
  } *locks;
} __keymoat_coding;
static_assert(offsetof(struct keymoat_coding, descriptors) == CODING_DESCRIPTORS, "see layout.h");
static_assert(offsetof(struct keymoat_coding, check) == CODING_CHECK, "see layout.h");
static_assert(offsetof(struct keymoat_coding, closable) == CODING_CLOSABLE, "see layout.h");

extern _Thread_local struct keymoat_coder {
  uint64_t state[4]; // Where the nonces come from, while plain code runs.
  uint64_t blocked;  // The signals that wait now.
  uint64_t mask;     // The program's own mask of signals, meanwhile.
  void *entry;       // The frame from which coded code was entered.
  uint64_t ticks;    // So many more rounds of a loop, and then the signals are let in.
  uint64_t closed;   // Those of `closable` that this gate lacks. Only `encrypt` needs them.
} __keymoat_coder __attribute__((tls_model("initial-exec")));
static_assert(offsetof(struct keymoat_coder, blocked) == CODER_BLOCKED, "see layout.h");
static_assert(offsetof(struct keymoat_coder, mask) == CODER_MASK, "see layout.h");
static_assert(offsetof(struct keymoat_coder, entry) == CODER_ENTRY, "see layout.h");
static_assert(offsetof(struct keymoat_coder, closed) == CODER_CLOSED, "see layout.h");

// A side that is plain is taken as it lies, even in coded memory. If `from` is null, this fills.
struct keymoat_transfer {
  void *to;
  const void *from;
  size_t size;
  bool to_is_plain, from_is_plain;
  uint8_t fill;
};

// The runtime is plain code, so a unit lends it a `body` that carries out a transfer.
void __keymoat_use_copier(keymoat_body *body);
// Codes the plain bytes at `start` where they lie.
void __keymoat_encode(void *start, size_t size);

// A block of zeros in the gate's protected memory, for plaintext that one call of outside code
// needs.
char *__keymoat_stage(size_t size);
// Wipes that, if there is one, and what the call has left on the stack.
void __keymoat_unstage(char *stage);

// Does nothing. On the way here, the signals that have been waiting arrive.
void __keymoat_take_signals(void);
// Whether its caller runs inside a gate. Coded code does not ask.
int __keymoat_is_plain_in_gate(void);

_Noreturn void __keymoat_refuse_call(const char *function, const char *cause);
_Noreturn void __keymoat_block_read(void *address, void *code);
_Noreturn void __keymoat_lose_key(void);

#pragma GCC visibility pop
