// What every part of the runtime needs.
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

// process/start.c

// Read-only once the runtime has started.
struct settings {
  _Alignas(PAGE) uint32_t key_bits; // Those of PKRU that close label 0; none under mprotect.
  uint32_t vectors;
  int key;
  unsigned pkru_offset; // In the area that XSAVE writes.
  bool has_started;
  bool chose_mprotect; // The user has accepted what that back end lacks.
  bool comes_first;    // The process finds our replacements of libc's functions by itself.
  bool owns_free;
  bool is_audited;
  size_t stack_size;
  const char *grants[MOST_GRANTS];
};
static_assert(sizeof(struct settings) == PAGE, "the settings fill their own page");
static_assert(offsetof(struct settings, vectors) == SETTINGS_VECTORS, "see layout.h");

extern struct settings keymoat_settings;
void keymoat_seal_settings(bool sealed);

#pragma GCC visibility pop
