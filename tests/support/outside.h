// A library that keymoat never sees. outside.dl says that each function reads its key, so each runs
// inside a gate, and does there what hardened code would take the reverse gate for.
#pragma once

#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <ucontext.h>

void outside_raise(const uint8_t *key, int number);
void outside_start_thread(const uint8_t *key, pthread_t *thread, void *(*function)(void *));
void outside_jump(const uint8_t *key, jmp_buf place);
void outside_swap(const uint8_t *key, ucontext_t *from, ucontext_t *to);
void outside_exit(const uint8_t *key, int status);
int outside_fork(const uint8_t *key);
// With the key in general and vector registers, these store to `place`, or set it and spin.
void outside_store(const uint8_t *key, volatile int *place);
void outside_spin(const uint8_t *key, volatile int *place);
// Whether this gate can read at `address`; and where its frame is.
int outside_can_read(const void *key, uintptr_t address);
uintptr_t outside_frame(const void *key);

// These get no key. The first runs `function` under a `setjmp` that the second jumps to.
void outside_try(void (*function)(void));
void outside_throw(void);
// Has `exit` and `fork` report whether they can read at `address`.
void outside_watch(uintptr_t address);
