// What the parts of the runtime share. abi.h is what instrumented code calls.
#pragma once

#include "abi.h"
#include "layout.h"

#include <assert.h>
#include <signal.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

enum { PAGE = 4096 };

// Exports `ours` as libc's `name`, unless the program defines its own.
#define REPLACE(name, ours)                                                                        \
  extern __typeof__(name) name __attribute__((weak, alias(#ours), visibility("default"))) // NOLINT

static inline uintptr_t round_up(uintptr_t size, uintptr_t unit) {
  return (size + unit - 1) & -unit;
}

// start.c

// Read-only once the runtime has started.
struct settings {
  _Alignas(PAGE) uint32_t key_bits; // Those of PKRU that close the key; 0 under mprotect.
  uint32_t vectors;
  int key;
  char *heap; // The range that the protected heap grows into.
  size_t heap_size;
  size_t stack_size;
};
static_assert(sizeof(struct settings) == PAGE, "the settings fill their own page");
static_assert(offsetof(struct settings, key_bits) == SETTINGS_KEY_BITS, "see layout.h");
static_assert(offsetof(struct settings, vectors) == SETTINGS_VECTORS, "see layout.h");

extern struct settings keymoat_settings;
void keymoat_start(void);

// messages.c: safe in a signal handler.

// Prints "keymoat: " and the strings, up to a null one, as one line.
__attribute__((sentinel)) void keymoat_say(const char *first, ...);
_Noreturn void keymoat_die(const char *what);
void keymoat_report_blocked(const void *address, const void *code, bool is_write);

// pages.c

void keymoat_start_pages(void);
// Puts mapped pages behind the key, and keeps them out of core dumps and swap.
bool keymoat_protect_pages(void *start, size_t size, int permissions);
// Call this before the pages are unmapped.
void keymoat_forget_pages(void *start, size_t size);
bool keymoat_pages_are_protected(const void *address);
// The mprotect back end: the pages are open while any thread holds them.
void keymoat_hold_open(void);
void keymoat_let_close(void);

// stacks.c

struct thread {
  struct keymoat_stacks tops;
  char *stack; // The protected stack's lowest address.
  size_t stack_size;
  bool stays_open;    // The reverse gate does nothing.
  char *locals_ready; // Protected locals may go down to here without a system call.
  bool holds_open;
  struct thread_variable *variables;
};
static_assert(offsetof(struct thread, tops.protected_top) == THREAD_PROTECTED_TOP, "see layout.h");
static_assert(offsetof(struct thread, tops.ordinary_top) == THREAD_ORDINARY_TOP, "see layout.h");
static_assert(offsetof(struct thread, stack) == THREAD_STACK, "see layout.h");
static_assert(offsetof(struct thread, stack_size) == THREAD_STACK_SIZE, "see layout.h");
static_assert(offsetof(struct thread, stays_open) == THREAD_STAYS_OPEN, "see layout.h");

extern _Thread_local struct thread keymoat_thread __attribute__((tls_model("initial-exec")));
void keymoat_start_stacks(void);
void keymoat_attach_thread(void);

static inline bool keymoat_on_protected_stack(const void *address) {
  return (uintptr_t)address - (uintptr_t)keymoat_thread.stack < keymoat_thread.stack_size;
}

// heap.c

static inline bool keymoat_in_heap(const void *block) {
  return (uintptr_t)block - (uintptr_t)keymoat_settings.heap < keymoat_settings.heap_size;
}

// A new block is all zeros. Null, with ENOMEM, if there is no room.
void *keymoat_heap_allocate(size_t size, size_t alignment);
void keymoat_heap_free(void *block);
size_t keymoat_heap_size(const void *block);
// memcpy inside a gate.
void keymoat_copy(void *to, const void *from, size_t size);

// allocators.c: false if the process's `free` is another one, which protected blocks must not
// reach.
bool keymoat_owns_free(void);

// imports.c

void keymoat_take_over(const char *name, uintptr_t function);

// signals.c and gates.S

void keymoat_start_signals(void);
void keymoat_signal_entry(int number, siginfo_t *details, void *context);
void keymoat_on_signal(int number, siginfo_t *details, void *context);

#pragma GCC visibility pop
