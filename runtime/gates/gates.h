// Going in and out of gates, and the stacks that they run on.
#pragma once

#include "pages/pages.h"

#include <pthread.h>

#pragma GCC visibility push(hidden)

// stacks.c

// The protected memory that goes with one label and one ordinary stack: a thread's, or a
// coroutine's. Those of label 0 are the base of the others. One of them is current, and stays so
// after its gate has ended.
struct stacks {
  struct keymoat_stacks tops;
  char *bottom; // The protected stack's lowest address.
  size_t size;
  char *first_gate; // Where the outermost gate is, on the ordinary stack.
  keymoat_label label;
  label_set opens;
  uint32_t other_bits; // Those of PKRU that do not close what it opens.
  uint32_t stays_open; // For so many calls under way, the reverse gate does nothing.
  bool was_entered_slowly;
  bool has_signal_area;
  char *locals_start; // Their upper end.
  size_t most_locals;
  char *locals_ready; // Protected locals may go down to here without a system call.
  struct stacks *base;
  // Only in the base.
  struct stacks *current, *by_label;
  char *first_local; // Where the outermost function with a protected local is.
};
static_assert(offsetof(struct stacks, tops.protected_top) == STACKS_PROTECTED_TOP, "see layout.h");
static_assert(offsetof(struct stacks, tops.ordinary_top) == STACKS_ORDINARY_TOP, "see layout.h");
static_assert(offsetof(struct stacks, bottom) == STACKS_BOTTOM, "see layout.h");
static_assert(offsetof(struct stacks, size) == STACKS_SIZE, "see layout.h");
static_assert(offsetof(struct stacks, first_gate) == STACKS_FIRST_GATE, "see layout.h");
static_assert(offsetof(struct stacks, label) == STACKS_LABEL, "see layout.h");
static_assert(offsetof(struct stacks, opens) == STACKS_OPENS, "see layout.h");
static_assert(offsetof(struct stacks, other_bits) == STACKS_OTHER_BITS, "see layout.h");
static_assert(offsetof(struct stacks, stays_open) == STACKS_STAYS_OPEN, "see layout.h");

static inline char *signal_area_of(const struct stacks *stacks) {
  return stacks->locals_start + STACK_GUARD;
}

// The gate takes this long way for a thread's first time with a label, to widen another gate, and
// whenever `keymoat_enters_slowly`.
uint32_t keymoat_enter_slowly(keymoat_body *body, void *block, keymoat_label label);
// What that way does on the ordinary stack, before it goes to the current one and when it is back.
void keymoat_hold_open(void);
void keymoat_let_close(void);
// For calls.S, outside a gate: makes the stacks current that a gate for `label` runs on. Null if
// the gate must take its long way.
KEYMOAT_QUESTION struct stacks *keymoat_change_label_quickly(keymoat_label label);
// Those that go with the caller's ordinary stack.
struct stacks *keymoat_current_stacks(void);
// Those of `label` that have the same base as `other`.
struct stacks *keymoat_stacks_of(struct stacks *other, keymoat_label label);
void keymoat_make_current(struct stacks *stacks);
void keymoat_unmap_stacks(struct stacks *base);
// Takes back what a jump up the ordinary stack abandons.
void keymoat_abandon_frames(const char *from, const char *to);

// locals.c

// Lets this thread have `size` bytes of secret locals with no system call.
void keymoat_prepare_locals(size_t size, keymoat_label label);
// Gives back the addresses that this thread has reserved beyond `room` for each label.
void keymoat_trim_locals(size_t room);

// coroutines.c

// The base of those of the coroutine whose stack `address` is on, or else of the thread's own.
struct stacks *keymoat_stacks_at(const void *address);

// shelter.c

enum { ROOM_FOR_A_SIGNAL = 32 << 10 };

// One word says so, since a handler that jumps away may come between any two stores.
#define NOT_DISPLACED SIZE_MAX

// What a gate has changed, so that no signal puts its registers on an alternate stack.
struct shelter {
  stack_t displaced; // The thread's own alternate stack, unless its size is NOT_DISPLACED.
  uint64_t blocked;
};

// The signals that may arrive there at any time.
extern _Atomic(uint64_t) keymoat_alternate_signals;
void keymoat_take_shelter(struct stacks *stacks);
void keymoat_leave_shelter(void);
// The alternate stack that the program knows of.
stack_t keymoat_alternate_stack(const ucontext_t *context);
// `sigaltstack`, past the runtime's replacement.
long keymoat_exchange_signal_stack(const stack_t *new, stack_t *old);

// sealing.c: the parts of those that are for a sealed process.

void keymoat_begin_sealed_gate(void);
void keymoat_end_sealed_gate(void);
long keymoat_exchange_shown_stack(const stack_t *new, stack_t *old);

// threads.c

enum { MOST_THREADS = 1 << 16 };

struct thread {
  struct stacks *stacks; // Those of the latest gate.
  struct stacks own;
  _Atomic(pthread_t) *entry; // In keymoat_threads; null until the thread is attached.
  struct shelter shelter;
  unsigned running_handlers; // One that was left by a jump still counts.
};
static_assert(offsetof(struct thread, stacks) == THREAD_STACKS, "see layout.h");

extern _Thread_local struct thread keymoat_thread __attribute__((tls_model("initial-exec")));
// Every thread that has entered a gate, with zeros between.
extern _Atomic(pthread_t) keymoat_threads[MOST_THREADS];
extern atomic_size_t keymoat_thread_limit;
// Comes before a thread's first gate, and sees that the layers learn of its end.
void keymoat_attach_thread(void);

static inline bool keymoat_on_protected_stack(const void *address) {
  return lies_in(address, keymoat_thread.stacks->bottom, keymoat_thread.stacks->size);
}

static inline bool keymoat_in_gate(void) {
  const void *top = NULL; // __builtin_frame_address would make the caller set up a frame.
  __asm__("mov %%rsp, %0" : "=r"(top));
  return keymoat_on_protected_stack(top);
}

// outside.c

// Runs `body` with the key closed, on an ordinary copy of `block`, which it may change.
void keymoat_run_closed(keymoat_body *body, void *block, size_t size);
// Between these, the reverse gate does nothing. Outside a gate they have no effect.
void keymoat_begin_staying_open(void);
void keymoat_end_staying_open(void);

// coding.c

void keymoat_start_coding(void);
void keymoat_attach_coder(void);
// Carries `wish` out inside a gate, through the codec if there is one.
void keymoat_transfer(struct keymoat_transfer wish);

// memcpy for the program's data. The runtime's own is plain, even on a protected stack.
static inline void keymoat_copy(void *to, const void *from, size_t size) {
  keymoat_transfer((struct keymoat_transfer){to, from, size, false, false, 0});
}
static inline void keymoat_copy_in(void *to, const void *plain, size_t size) {
  keymoat_transfer((struct keymoat_transfer){to, plain, size, false, true, 0});
}
static inline void keymoat_copy_out(void *plain, const void *from, size_t size) {
  keymoat_transfer((struct keymoat_transfer){plain, from, size, true, false, 0});
}
static inline void keymoat_copy_plain(void *to, const void *from, size_t size) {
  keymoat_transfer((struct keymoat_transfer){to, from, size, true, true, 0});
}

// calls.c: what the gates of calls.S call.

// Each returns the callee's result.
struct call;
uint64_t keymoat_enter_for(struct call *call);
uint64_t keymoat_stay_open_for(struct call *call);
// `keymoat_let_close`, for a caller that has arguments in its registers.
KEYMOAT_QUESTION void keymoat_let_close_quietly(void);

// gates.S

uint32_t keymoat_switch_stacks(keymoat_body *body, void *block, struct stacks *stacks);
// PKRU = PKRU & kept | added.
void keymoat_change_rights(uint32_t kept, uint32_t added);
// The offsets in keymoat_gates between which eax holds a copy of PKRU, up to a pair of zeros.
extern const struct window {
  uint32_t first, last;
} keymoat_windows[];
extern const char keymoat_gates_start[];

#pragma GCC visibility pop
