// What the parts of the runtime share, down to each thread's own state. abi.h is what instrumented
// code calls.
#pragma once

#include "gates/gates.h"
#include "libc/libc.h"
#include "memory/memory.h"
#include "process/process.h"

#pragma GCC visibility push(hidden)

// process/threads.c

enum { MOST_THREADS = 1 << 16 };

struct thread {
  struct stacks *stacks; // Those of the latest gate.
  struct stacks own;
  _Atomic(pthread_t) *entry; // In keymoat_threads; null until the thread is attached.
  stack_t signal_stack;      // The one that the runtime has made.
  struct shelter shelter;
  unsigned running_handlers; // One that was left by a jump still counts.
  struct scratch scratch;
  struct thread_variable *variables;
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
  const void *top = NULL; // __builtin_frame_address would make the caller set up a frame.
  __asm__("mov %%rsp, %0" : "=r"(top));
  return keymoat_on_protected_stack(top);
}

#pragma GCC visibility pop
