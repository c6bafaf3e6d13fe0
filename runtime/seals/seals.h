// Sealing: a protected page is ciphertext, and inaccessible, unless it is in the *window*. A fault
// brings it there. docs/architecture.md explains the whole.
//
// Work here is done with all signals blocked, and so on no stack that could itself be sealed.
#pragma once

#include "base/base.h"

#pragma GCC visibility push(hidden)

// For what runs in place of a system call.
#define KEEPS_VECTORS __attribute__((target("general-regs-only")))

// libc's own would leave bytes in registers that nothing here clears.
KEEPS_VECTORS static inline void copy_bytes(void *to, const void *from, size_t size) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

KEEPS_VECTORS static inline void wipe_bytes(void *start, size_t size) {
  __asm__ volatile("rep stosb" : "+D"(start), "+c"(size) : "a"(0) : "memory");
}

static inline bool keymoat_seals(void) { return keymoat_settings.is_sealed; }

extern _Thread_local struct sealer {
  char *return_address; // Of the system call that is in the passage.
  uint64_t mask;        // The thread's own, during `keymoat_with_window`.
  char *retry; // If not null, that call goes on there after an EFAULT, with `number` in rax.
  long number;
  // While this is set, the kernel turns each of the thread's system calls into a SIGSYS.
  volatile bool traps_calls;
  atomic_bool has_pins;
  volatile bool is_sheltered; // Its signals arrive on `keyed_stack`.
  volatile bool has_left_registers;
  bool always_traps_calls;
  char *open_stack, *keyed_stack; // Null until they are made.
  stack_t shown_stack;            // The alternate stack that the layers above know of.
  char *const *spawned[2];        // Lists of strings for the child that is about to be made.
} keymoat_sealer __attribute__((tls_model("initial-exec")));
static_assert(offsetof(struct sealer, mask) == SEALER_MASK, "see layout.h");
static_assert(offsetof(struct sealer, retry) == SEALER_RETRY, "see layout.h");
static_assert(offsetof(struct sealer, number) == SEALER_NUMBER, "see layout.h");
static_assert(offsetof(struct sealer, traps_calls) == SEALER_TRAPS_CALLS, "see layout.h");
static_assert(offsetof(struct sealer, has_pins) == SEALER_HAS_PINS, "see layout.h");
static_assert(offsetof(struct sealer, is_sheltered) == SEALER_IS_SHELTERED, "see layout.h");

// calls.S: the system calls that are never trapped.

long keymoat_own_call(long number, long first, long second, long third, long fourth, long fifth,
                      long sixth);
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define OWN_CALL(number, ...) OWN_CALL_OF_SIX(number, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define OWN_CALL_OF_SIX(number, a, b, c, d, e, f, ...)                                             \
  keymoat_own_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
// The runtime's own lie in OWN_CALLS_SIZE bytes from the first of these. A trapped call is made
// again in the *passage*, or in one of the *lanes* if it returns twice.
extern char keymoat_own_calls[], keymoat_passage[], keymoat_retrying[], keymoat_passage_end[],
    keymoat_lanes[], keymoat_untrapped_end[];
extern char *_Atomic keymoat_lane_ends[LANES];

// Calls `work` with signals blocked, on an ordinary stack. Any code may call this, but no argument
// may lead to protected memory that `work` reads.
typedef long keymoat_window_work(void *start, size_t size, long third, long fourth);
long keymoat_with_window(void *start, size_t size, long third, long fourth,
                         keymoat_window_work *work);

// choice.c

// The keys are for the vault, and for signal stacks. Both are -1 if the process uses none.
void keymoat_start_seals(int vault_key, int shelter_key);

// vault.c

#define STOP_SEALED(line) keymoat_stop_sealed("keymoat: " line "\n", sizeof("keymoat: " line))
_Noreturn void keymoat_stop_sealed(const char *line, size_t size);
// A stack for signals that the kernel shows to nobody. It is at `place` unless that is null.
char *keymoat_new_signal_stack(char *place, int key);

// ranges.c: any code may call these.

// Whether this page is sealed when it is not in the window.
bool keymoat_is_sealable(const void *address);
int keymoat_key_of_sealable(const void *address);
// `pkey_mprotect` for such pages. Others become sealable, and all zeros. If `label` is not
// negative, only a thread that holds the label of that number may bring them in.
void keymoat_set_sealable(void *start, size_t size, int permissions, int key, int label);
// Makes readable pages sealable with their content, and inaccessible.
void keymoat_seal_content(void *start, size_t size, bool wipes);
// Makes new pages sealable as zeros that children share, and inaccessible.
void keymoat_share_sealable(void *start, size_t size);
// Comes before the pages are unmapped or replaced.
void keymoat_forget_sealable(void *start, size_t size);
// The first comes before `mremap`, and the second after it has moved them.
void keymoat_seal_range(void *start, size_t size);
void keymoat_move_sealable(void *start, size_t size, void *to);
void keymoat_advise_sealable(void *start, size_t size, int advice);

// shares.c: a word of ordinary memory that is shared as widely as the sealable `address`.
atomic_int *keymoat_wakings_for(const void *address);

// window.c: for the handler of signals, between the first two.

void keymoat_lock_window(void);
void keymoat_unlock_window(void);
// False if the page is not sealable, or would not allow the access. `held` has a bit for each
// label.
bool keymoat_bring_in(const void *address, int access, uint64_t held);
// Brings in those of the pages that are sealable, to stay until this thread's `has_pins` is
// cleared.
void keymoat_pin(const char *start, size_t size, uint64_t held);
// Whether all these pages are sealable, and allow the access to a thread whose PKRU is `rights`.
bool keymoat_allows(const char *start, size_t size, int access, uint64_t held, uint32_t rights);
// `memcpy` from and to any memory.
void keymoat_peek(void *to, const void *from, size_t size);
void keymoat_poke(void *to, const void *from, size_t size);

// idle.c: any code may call these.

// The first is set by whatever uses a secret. The second says that no thread could be had to seal
// the window when that stops.
extern atomic_bool keymoat_is_busy, keymoat_window_is_unwatched;
// Seals all but pinned pages, and ends that thread.
void keymoat_rest(void);
bool keymoat_window_is_watched(void);
// For the handler, before a system call: code that uses run-time domains has no gates that end.
void keymoat_seal_if_unwatched(void);

// forks.c: around a call that makes a process which has its own memory. They run outside gates.

void keymoat_before_fork(void);
void keymoat_after_fork(bool is_child);

// threads.c

void keymoat_attach_sealer(void);
void keymoat_detach_sealer(void);
// Has the kernel start handlers on one of this thread's secret stacks.
void keymoat_use_signal_stack(char *stack);

#pragma GCC visibility pop
