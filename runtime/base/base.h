// The lowest layer: settings, messages, and the means to stand in for a function of libc.
//
// The runtime is a stack of layers, in the order of `enum layer_number`. Each has a folder and a
// header of its name, which includes the header below it, and calls only downward. abi.h is what
// instrumented code calls.
#pragma once

#include "coded_abi.h"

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
#define LARGE __attribute__((section(".bss..large")))

// What a server calls many times for each connection lies together, so that it misses less.
// The linker puts such code next to the gates.
#define HOT __attribute__((section("keymoat_hot")))
#define HOT_DATA __attribute__((section(".data.keymoat_hot")))
// Such code sets up no frame, if what it always does is inlined and what it seldom does is not.
#define INLINED __attribute__((always_inline))
#define RARE __attribute__((cold, noinline))

static inline uintptr_t round_up(uintptr_t size, uintptr_t unit) {
  return (size + unit - 1) & -unit;
}

static inline bool lies_in(const void *address, const void *start, size_t size) {
  return (uintptr_t)address - (uintptr_t)start < size;
}

static inline char *pointer_in(const ucontext_t *context, int which) {
  return (char *)context->uc_mcontext.gregs[which]; // NOLINT(performance-no-int-to-ptr)
}

static inline uint64_t signal_bit(int number) { return (uint64_t)1 << (number - 1); }

// The two bits of PKRU for `key`, if that is one. Each takes a right away.
static inline uint32_t bits_of(int key) { return key < 0 ? 0 : 3U << 2 * key; }

// glibc's own signals, which its `sigaction` and `sigprocmask` hide.
enum { SIGNAL_CANCEL = 32, SIGNAL_SET_ID = 33 };

// No thread of a sealed process may block these: they bring its pages in.
static inline uint64_t paging_signals(void) { return signal_bit(SIGSEGV) | signal_bit(SIGSYS); }

struct signal {
  int number;
  siginfo_t *details;
  ucontext_t *context;
};

// layers.c

enum layer_number { BASE, SEALS, BACKEND, PAGES, GATES, HEAP, DOMAINS, SIGNALS, LIBC, LAYERS };
enum event { ON_START, ON_FIRST_GATE, ON_THREAD_END, EVENTS };

// A low layer may be the first to learn of an event that concerns those above it. So each layer
// lists what it does then, as in LAYER(HEAP, [ON_START] = start).
struct layer {
  enum layer_number number;
  void (*actions[EVENTS])(void);
};

#define LAYER(number, ...)                                                                         \
  __attribute__((used, retain, section("keymoat_layers"))) static struct layer layer_##number = {  \
      number, {__VA_ARGS__}}

// Runs those actions from the lowest layer up, or for the end of a thread from the highest down.
void keymoat_announce(enum event event);

// settings.c

// Read-only once the runtime has started.
struct settings {
  _Alignas(PAGE) uint32_t key_bits; // Those of PKRU that close label 0; none under mprotect.
  uint32_t vectors;
  uint32_t vault_bits, shelter_bits; // Those that close the two keys of a sealed process.
  bool is_sealed;
  int key, vault_key, shelter_key;
  unsigned pkru_offset; // In the area that XSAVE writes.
  bool has_started;
  bool chose_mprotect; // The user has accepted what that back end lacks.
  bool comes_first;    // The process finds our replacements of libc's functions by itself.
  bool owns_free;
  bool is_audited;
  uint8_t codec; // One of layout.h, for the whole process.
  size_t stack_size;
  size_t window_frames, idle_milliseconds, signal_stack_size;
  const char *grants[MOST_GRANTS];
};
static_assert(sizeof(struct settings) == PAGE, "the settings fill their own page");
static_assert(offsetof(struct settings, vectors) == SETTINGS_VECTORS, "see layout.h");
static_assert(offsetof(struct settings, vault_bits) == SETTINGS_VAULT_BITS, "see layout.h");
static_assert(offsetof(struct settings, shelter_bits) == SETTINGS_SHELTER_BITS, "see layout.h");
static_assert(offsetof(struct settings, is_sealed) == SETTINGS_IS_SEALED, "see layout.h");

extern struct settings keymoat_settings;
// Whether a gate takes its long way even where it is like the last one. That is so once a label
// lacks a key, or there are coroutines or handlers on alternate stacks. If it is only for
// sealing, a shorter way may do.
enum { ONLY_FOR_SEALING = 2 };
extern _Atomic(uint8_t) keymoat_enters_slowly;
// True once the process has asked for a seccomp filter.
extern atomic_bool keymoat_is_filtered;
// Whether `mlockall` has been given MCL_FUTURE.
extern atomic_bool keymoat_locks_future;
void keymoat_start_settings(void);
// A variable of the environment. It ends the process if that is out of bounds.
size_t keymoat_number_in(const char *variable, size_t unless_set, size_t least, size_t most);

// kernel.c

// Returns a negated errno on failure. It is no cancellation point, and no replacement sees it.
long keymoat_system_call(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth);
// Sets the kernel's mask of signals, but for those that sealing needs, and returns the old one.
uint64_t keymoat_set_mask(uint64_t mask);
// For a table of the runtime's that fills a page of its own.
void keymoat_make_writable(void *table);
void keymoat_make_read_only(void *table);

// summaries.c

// Ends the process unless the libraries are those that the unit around `inside` was hardened for.
// Says whether it has any such.
bool keymoat_check_summaries(const char *inside);
// That of the unit around `inside`. If that is null, that of any unit which has one.
uint8_t keymoat_codec_of(const char *inside);
// Likewise: whether it was linked with --keymoat-seal.
bool keymoat_asks_for_seals(const char *inside);

// messages.c: safe in a signal handler.

// Prints "keymoat: " and the strings, up to a null one, as one line.
__attribute__((sentinel)) void keymoat_say(const char *first, ...);
_Noreturn void keymoat_die(const char *what);
// For a mistake of the user's: prints both strings, and ends the process with no core file.
_Noreturn void keymoat_refuse(const char *subject, const char *cause);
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
// Sends the calls of each function to what `find` gives for its name, unless that is null: those of
// all that is loaded, or libc's own.
void keymoat_redirect_imports(void *(*find)(const char *name));
void keymoat_redirect_libc(void *(*find)(const char *name));

#pragma GCC visibility pop
