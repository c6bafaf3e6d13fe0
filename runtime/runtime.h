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
  _Alignas(PAGE) uint32_t key_bits; // Those of PKRU that close label 0; none under mprotect.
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
  const char *grants[MOST_GRANTS];
};
static_assert(sizeof(struct settings) == PAGE, "the settings fill their own page");
static_assert(offsetof(struct settings, vectors) == SETTINGS_VECTORS, "see layout.h");

extern struct settings keymoat_settings;
void keymoat_seal_settings(bool sealed);

// labels.c

enum { MOST_LABELS = 64, MOST_DOMAINS = 64 };

// Some labels, with a bit for the number of each.
typedef uint64_t label_set;

static inline unsigned number_of(keymoat_label label) { return label >> LABEL_SHIFT; }
static inline keymoat_label label_with(uint64_t number) { return number << LABEL_SHIFT; }
static inline bool includes(label_set labels, keymoat_label label) {
  return labels >> number_of(label) & 1;
}

// Read-only, except while a label is added.
extern struct labels {
  _Alignas(PAGE) _Atomic(uint32_t) key_bits; // Those of PKRU that close all labels.
  atomic_bool lack_keys; // The pages of some label are opened and closed by mprotect.
  atomic_uint count;
  struct label {
    uint64_t domains;
    _Atomic(label_set) subsets;
    _Atomic(uint32_t) subset_bits; // Those of PKRU that close the subsets.
    int key;                       // -1 if it has none.
    char *keyed_page;              // What its new mappings are copied from.
  } all[MOST_LABELS];
  const char *domain_names[MOST_DOMAINS]; // Each ends at a space.
} keymoat_labels;
static_assert(sizeof(struct labels) == PAGE, "the labels fill their own page");
static_assert(offsetof(struct labels, key_bits) == LABELS_KEY_BITS, "see layout.h");
static_assert(offsetof(struct labels, lack_keys) == LABELS_LACK_KEYS, "see layout.h");

static inline const struct label *keymoat_about(keymoat_label label) {
  return &keymoat_labels.all[number_of(label)];
}

void keymoat_start_labels(void);
// The label that has the domains of both.
keymoat_label keymoat_join_labels(keymoat_label one, keymoat_label other);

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

// limits.c: the addresses to reserve for the secret locals of one thread and label.
size_t keymoat_room_for_locals(void);
void keymoat_start_limits(void);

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

bool keymoat_map_pages(const char *start, const char *end, keymoat_label label);
void keymoat_forget_pages(const char *start, const char *end);
bool keymoat_pages_are_protected(const void *address);
// 0 for ordinary memory, too.
keymoat_label keymoat_label_at(const void *address);

// pages.c

void keymoat_start_pages(void);
// It also keeps signal handlers out.
void keymoat_lock_pages(void);
void keymoat_unlock_pages(void);
// Puts mapped pages behind a key, and keeps them out of core dumps. They start inaccessible.
bool keymoat_claim_pages(void *start, size_t size, int key);
// New pages that are claimed already. Null if there is no room.
char *keymoat_map_and_claim(size_t size, int key);
// The same, with no system call that is special to keys.
char *keymoat_new_pages(size_t size, keymoat_label label);
// Gives pages that are reserved for label 0, and not in use, to `label`.
bool keymoat_relabel_pages(void *start, size_t size, keymoat_label label);
// Makes claimed pages accessible inside gates, and keeps them out of swap.
bool keymoat_use_pages(void *start, size_t size, int permissions, keymoat_label label);
void keymoat_keep_out_of_swap(void *start, size_t size);
// Makes guards open a gate for a domain's memory, and returns `start`, which may be null.
void *keymoat_count_as_protected(void *start, size_t size);
// The pages of a label that has no key are open while any thread holds it. This thread holds
// `labels`; those of its present gate; or none.
void keymoat_hold(label_set labels);
void keymoat_hold_open(void);
void keymoat_let_close(void);

// counts.c

void keymoat_start_counting(void);
// For a gate, and for the way back from a reverse gate.
void keymoat_count_gate(label_set opened);

// mappings.c

// Pages that are ready for use, so that taking some needs no system call.
struct spare {
  char *start;
  atomic_size_t size;
};

// Null if too few are left.
char *keymoat_take_spare(struct spare *spare, size_t size);
void keymoat_prepare_mappings(size_t size, keymoat_label label);

// filters.c: true once the process has asked for a seccomp filter.
extern atomic_bool keymoat_is_filtered;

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
  bool stays_open;     // The reverse gate does nothing.
  char *locals_start;  // Their upper end, and that of the mapping but for a guard.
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

// The gate takes its long way for a thread's first time and for a change of label; and always once
// a label lacks a key, or there are coroutines.
extern atomic_bool keymoat_enters_slowly;
uint32_t keymoat_enter_slowly(keymoat_body *body, void *block, keymoat_label label);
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

// threads.c

enum { MOST_THREADS = 1 << 16, CACHED_ARENAS = 8 };

struct thread {
  struct stacks *stacks; // Those of the latest gate.
  struct stacks own;
  _Atomic(pthread_t) *entry; // In keymoat_threads; null until the thread is attached.
  char *signal_stack;
  struct thread_variable *variables;
  struct block_cache *block_caches[CACHED_ARENAS];
  struct holder *holder; // Null until the thread knows of domains.
  label_set held, held_before_step;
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

void keymoat_drop_block_caches(void);

// heap.c

enum { LEAST_ALIGNMENT = 16 };

static inline bool keymoat_in_heap(const void *block) {
  return lies_in(block, keymoat_settings.heap, keymoat_settings.heap_size);
}

// A new block is all zeros. Null, with ENOMEM, if there is no room.
void *keymoat_heap_allocate(size_t size, size_t alignment, keymoat_label label);
void keymoat_heap_free(void *block);
size_t keymoat_heap_size(const void *block);
// Lets the heap grow by `size` with no system call.
void keymoat_prepare_heap(size_t size, keymoat_label label);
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

// Whether `signal` is an access to protected memory by code that does not have it open.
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

uint32_t keymoat_switch_stacks(keymoat_body *body, void *block, struct stacks *stacks);
// PKRU = PKRU & kept | added.
void keymoat_change_rights(uint32_t kept, uint32_t added);
void keymoat_signal_entry(int number, siginfo_t *details, void *context);
_Noreturn void keymoat_return_from_signal(ucontext_t *context);
void keymoat_call_on_stack(keymoat_body *body, void *block, char *top);
// Returns a negated errno on failure. It is no cancellation point, and no replacement sees it.
long keymoat_system_call(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth);

#pragma GCC visibility pop
