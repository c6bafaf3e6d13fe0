// What the parts of the runtime share. abi.h is what instrumented code calls.
#pragma once

#include "abi.h"
#include "layout.h"

#include <assert.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <ucontext.h>

#pragma GCC visibility push(hidden)

enum { PAGE = 4096, STACK_ALIGNMENT = 16, STACK_GUARD = 64 << 10, MOST_GRANTS = 16 };
enum { READ_WRITE = PROT_READ | PROT_WRITE };

// See large_last.ld.
#define LARGE __attribute__((section(".bss.large")))

// What a server calls many times for each connection lies together, so that it misses less.
#define HOT __attribute__((section(".text.keymoat_hot")))

static inline uintptr_t round_up(uintptr_t size, uintptr_t unit) {
  return (size + unit - 1) & -unit;
}

static inline bool lies_in(const void *address, const void *start, size_t size) {
  return (uintptr_t)address - (uintptr_t)start < size;
}

static inline char *pointer_in(const ucontext_t *context, int which) {
  return (char *)context->uc_mcontext.gregs[which]; // NOLINT(performance-no-int-to-ptr)
}

// start.c

// Read-only once the runtime has started.
struct settings {
  _Alignas(PAGE) uint32_t key_bits; // Those of PKRU that close the key; 0 under mprotect.
  uint32_t other_bits;              // Their complement.
  uint32_t vectors;
  int key;
  unsigned pkru_offset; // In the area that XSAVE writes.
  bool has_started;
  bool comes_first; // The process finds our replacements of libc's functions by itself.
  bool owns_free;
  bool is_audited;
  char *heap; // The range that the protected heap grows into.
  size_t heap_size;
  size_t stack_size;
  char *keyed_page; // What new protected mappings are copied from.
  const char *grants[MOST_GRANTS];
};
static_assert(sizeof(struct settings) == PAGE, "the settings fill their own page");
static_assert(offsetof(struct settings, key_bits) == SETTINGS_KEY_BITS, "see layout.h");
static_assert(offsetof(struct settings, other_bits) == SETTINGS_OTHER_BITS, "see layout.h");
static_assert(offsetof(struct settings, vectors) == SETTINGS_VECTORS, "see layout.h");

extern struct settings keymoat_settings;
void keymoat_seal_settings(bool sealed);

// messages.c: safe in a signal handler.

// Prints "keymoat: " and the strings, up to a null one, as one line.
__attribute__((sentinel)) void keymoat_say(const char *first, ...);
_Noreturn void keymoat_die(const char *what);
// `outcome` is what became of the access, and `buffer` may be null.
void keymoat_report_access(const char *outcome, const char *buffer, const void *address,
                           const void *code);
struct hex {
  char text[sizeof "0x0123456789abcdef"];
};
struct hex keymoat_hex(uintptr_t number);

// replacements.c

// A function of libc that the runtime stands in for.
struct replacement {
  const char *name;
  void *ours;
  void *_Atomic next;
};

// Exports `ours` as libc's `name`, unless the program defines its own.
#define EXPORT_AS(name, ours)                                                                      \
  extern __typeof__(name) name __attribute__((weak, alias(#ours), visibility("default"))) // NOLINT

// The same, and takes it over where libc is found first. NEXT(name) is then libc's.
#define REPLACE(name, ours)                                                                        \
  static __typeof__(name)(ours);                                                                   \
  __attribute__((used, retain, section("keymoat_replacements"))) static struct replacement         \
      replacement_##name = {#name, (void *)(ours), NULL};                                          \
  EXPORT_AS(name, ours)
#define NEXT(name) ((__typeof__(&(name)))keymoat_next(&replacement_##name))

void *keymoat_next(struct replacement *replacement);
void keymoat_start_replacements(void);

// page_map.c: which pages are protected. Asking takes no lock.

bool keymoat_map_pages(const char *start, const char *end, bool is_protected);
bool keymoat_pages_are_protected(const void *address);

// pages.c

void keymoat_start_pages(void);
// Puts mapped pages behind the key, and keeps them out of core dumps. They start inaccessible.
bool keymoat_claim_pages(void *start, size_t size);
// New pages that are claimed already. Null if there is no room.
char *keymoat_new_pages(size_t size);
// Makes claimed pages accessible inside gates, and keeps them out of swap.
bool keymoat_use_pages(void *start, size_t size, int permissions);
void keymoat_keep_out_of_swap(void *start, size_t size);
// Makes guards open a gate for a domain's memory, and returns `start`, which may be null.
void *keymoat_count_as_protected(void *start, size_t size);
// The mprotect back end: the pages are open while any thread holds them.
void keymoat_hold_open(void);
void keymoat_let_close(void);

// counts.c

void keymoat_start_counting(void);
// For a gate, and for the way back from a reverse gate.
void keymoat_count_gate(void);

// mappings.c: lets the program map `size` bytes with no system call.
void keymoat_prepare_mappings(size_t size);

// filters.c: true once the process has asked for a seccomp filter.
extern atomic_bool keymoat_is_filtered;

// stacks.c

// The protected memory that goes with one ordinary stack: a thread's, or a coroutine's.
struct stacks {
  struct keymoat_stacks tops;
  char *bottom; // The protected stack's lowest address.
  size_t size;
  char *first_gate;   // Where the outermost gate is, on the ordinary stack.
  bool stays_open;    // The reverse gate does nothing.
  char *first_local;  // Where the outermost function with a protected local is.
  char *locals_ready; // Protected locals may go down to here without a system call.
};
static_assert(offsetof(struct stacks, tops.protected_top) == STACKS_PROTECTED_TOP, "see layout.h");
static_assert(offsetof(struct stacks, tops.ordinary_top) == STACKS_ORDINARY_TOP, "see layout.h");
static_assert(offsetof(struct stacks, bottom) == STACKS_BOTTOM, "see layout.h");
static_assert(offsetof(struct stacks, size) == STACKS_SIZE, "see layout.h");
static_assert(offsetof(struct stacks, first_gate) == STACKS_FIRST_GATE, "see layout.h");
static_assert(offsetof(struct stacks, stays_open) == STACKS_STAYS_OPEN, "see layout.h");

// The gate takes its long way for a thread's first time; and always under mprotect, or once there
// are coroutines.
extern atomic_bool keymoat_enters_slowly;
uint32_t keymoat_enter_slowly(keymoat_body *body, void *block, uint32_t label);
void keymoat_unmap_stacks(struct stacks *stacks);
void keymoat_prepare_locals(size_t size);
// Takes back what a jump up the ordinary stack abandons.
void keymoat_abandon_frames(const char *from, const char *to);

// coroutines.c

// Those of the coroutine whose stack `address` is on, or else the thread's own.
struct stacks *keymoat_stacks_at(const void *address);

// threads.c

enum { MOST_THREADS = 1 << 16 };

struct thread {
  struct stacks *stacks; // Those of the latest gate.
  struct stacks own;
  _Atomic(pthread_t) *entry; // In keymoat_threads; null until the thread is attached.
  char *signal_stack;
  struct thread_variable *variables;
  struct block_cache *block_cache;
  struct holder *holder; // Null until the thread knows of domains.
  bool holds_open;
  bool is_stepping;
  uint64_t mask_before_step;
  uint64_t scopes;
};
static_assert(offsetof(struct thread, stacks) == THREAD_STACKS, "see layout.h");

extern _Thread_local struct thread keymoat_thread __attribute__((tls_model("initial-exec")));
// Every thread that has entered a gate, with zeros between.
extern _Atomic(pthread_t) keymoat_threads[MOST_THREADS];
extern atomic_size_t keymoat_thread_limit;
void keymoat_start_threads(void);
void keymoat_attach_thread(void);

static inline bool keymoat_on_protected_stack(const void *address) {
  return lies_in(address, keymoat_thread.stacks->bottom, keymoat_thread.stacks->size);
}

static inline bool keymoat_in_gate(void) {
  return keymoat_on_protected_stack(__builtin_frame_address(0));
}

// outside.c: runs `body` with the key closed, on an ordinary copy of `block`, which it may change.
void keymoat_run_closed(keymoat_body *body, void *block, size_t size);

// blocks.c

void keymoat_drop_block_cache(void);

// heap.c

enum { LEAST_ALIGNMENT = 16 };

static inline bool keymoat_in_heap(const void *block) {
  return lies_in(block, keymoat_settings.heap, keymoat_settings.heap_size);
}

// A new block is all zeros. Null, with ENOMEM, if there is no room.
void *keymoat_heap_allocate(size_t size, size_t alignment);
void keymoat_heap_free(void *block);
size_t keymoat_heap_size(const void *block);
// Lets the heap grow by `size` with no system call.
void keymoat_prepare_heap(size_t size);
// Gives back the reserved addresses that lie beyond `room`, and are not in use.
void keymoat_trim_heap(size_t room);
// memcpy inside a gate.
void keymoat_copy(void *to, const void *from, size_t size);

// shadows.c

// The range of the records that have shadows.
extern struct shadowed {
  char *start;
  ptrdiff_t distance;
  atomic_size_t size; // Set last.
} keymoat_shadowed;

static inline bool keymoat_has_shadow(const void *address) {
  const size_t size = keymoat_shadowed.size;
  return size && lies_in(address, keymoat_shadowed.start, size);
}

void keymoat_free_with_shadow(void *record);
void keymoat_trim_shadows(size_t room);

// allocators.c: false if the process's `free` is another one, which protected blocks must not
// reach.
bool keymoat_owns_free(void);

// handlers.c

// glibc's own signals, which its `sigaction` and `sigprocmask` hide.
enum { SIGNAL_CANCEL = 32, SIGNAL_SET_ID = 33 };

// What the program asked for, wherever the kernel has keymoat_signal_entry.
extern struct sigaction keymoat_actions[NSIG];
void keymoat_start_handlers(void);
void keymoat_wrap_glibc_handlers(void);
void keymoat_restore_default(int number);
bool keymoat_dumps_core(int number);
// Sets the kernel's mask, and returns the old one.
uint64_t keymoat_set_mask(uint64_t mask);

static inline uint64_t signal_bit(int number) { return (uint64_t)1 << (number - 1); }

// signals.c

struct signal {
  int number;
  siginfo_t *details;
  ucontext_t *context;
};

void keymoat_on_signal(int number, siginfo_t *details, void *context);
// The bytes that the kernel has saved the vector registers in.
size_t keymoat_vector_area_size(const ucontext_t *context);

// crashes.c

// Kills the process when the handler returns, with no secret in its core file.
void keymoat_crash(const struct signal *signal, bool interrupted_gate);
// Does not return if another thread is crashing.
void keymoat_yield_to_crash(void);

// faults.c

// Whether `signal` is an access to protected memory by closed code.
bool keymoat_is_blocked(const struct signal *signal);
void keymoat_report_blocked(const struct signal *signal);
// Lets a blocked access through if an audit or a grant allows it, and closes the key afterwards.
// False if `signal` has nothing to do with that.
bool keymoat_step(const struct signal *signal);
// Call these two while the settings are not sealed.
void keymoat_prepare_steps(void);
void keymoat_locate_saved_rights(void);
// Changes the PKRU that the interrupted code goes on with.
void keymoat_change_saved_rights(ucontext_t *context, uint32_t kept, uint32_t added);

// The interrupted instruction, then the return addresses above it.
struct calls {
  void *frames[48];
  int count;
};
void keymoat_find_calls(const ucontext_t *context, struct calls *calls);

// audit.c

void keymoat_log_access(const char *operation, const void *address, const ucontext_t *context);
// True if `signal` is `keymoat audit` asking for a system call to be tried again.
bool keymoat_retry_system_call(const struct signal *signal);

// domains/: what threads and signals do for run-time domains.

bool keymoat_has_domains(void);
void keymoat_join_domains(void);
void keymoat_leave_domains(void);
// Puts this thread's rights to domains in PKRU, or in the copy that the interrupted code gets back.
void keymoat_take_domain_rights(void);
void keymoat_save_domain_rights(ucontext_t *context);
// Each is true if `signal` needs nothing more.
bool keymoat_answer_domain_signal(const struct signal *signal);
bool keymoat_join_on_fault(const struct signal *signal);

// calls.c: what calls.S calls. Each returns the callee's result.

struct call;
uint64_t keymoat_enter_for(struct call *call);
uint64_t keymoat_stay_open_for(struct call *call);
uint64_t keymoat_leave_for(const struct call *call);

// gates.S and frames.S

uint32_t keymoat_switch_stacks(keymoat_body *body, void *block, uint32_t label,
                               struct stacks *stacks);
void keymoat_signal_entry(int number, siginfo_t *details, void *context);
_Noreturn void keymoat_return_from_signal(ucontext_t *context);
void keymoat_call_on_stack(keymoat_body *body, void *block, char *top);
// Returns a negated errno on failure. It is no cancellation point, and no replacement sees it.
long keymoat_system_call(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth);

#pragma GCC visibility pop
