#include "outside.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static jmp_buf on_throw;
static const void *watched;

void outside_raise(const uint8_t *key, int number) { raise(number); }
void outside_jump(const uint8_t *key, jmp_buf place) { longjmp(place, 1); }
void outside_swap(const uint8_t *key, ucontext_t *from, ucontext_t *to) { swapcontext(from, to); }
void outside_exit(const uint8_t *key, int status) { exit(status); }
int outside_fork(const uint8_t *key) { return fork(); }
void outside_throw(void) { longjmp(on_throw, 1); }

void outside_start_thread(const uint8_t *key, pthread_t *thread, void *(*function)(void *)) {
  pthread_attr_t attributes;
  pthread_t started = 0;
  pthread_attr_init(&attributes);
  pthread_create(&started, &attributes, function, NULL);
  *thread = started;
}

#define WITH_KEY_IN_REGISTERS(code)                                                                \
  __asm__ volatile("mov (%0), %%r12\n movdqu 16(%0), %%xmm9\n movl $1, (%1)\n" code                \
                   :                                                                               \
                   : "r"(key), "r"(place)                                                          \
                   : "r12", "xmm9", "memory")

void outside_store(const uint8_t *key, volatile int *place) { WITH_KEY_IN_REGISTERS(""); }
void outside_spin(const uint8_t *key, volatile int *place) { WITH_KEY_IN_REGISTERS("1: jmp 1b"); }

void outside_try(void (*function)(void)) {
  if (!_setjmp(on_throw))
    function();
}

int outside_can_read(const void *key, uintptr_t address) {
  int ends[2];
  const int result = pipe(ends) || write(ends[1], (const void *)address, 1) == 1;
  close(ends[0]), close(ends[1]);
  return result;
}

uintptr_t outside_frame(const void *key) { return (uintptr_t)__builtin_frame_address(0); }

static void look(void) {
  dprintf(STDOUT_FILENO, outside_can_read(NULL, (uintptr_t)watched) ? "open\n" : "closed\n");
}

void outside_watch(uintptr_t address) {
  watched = (const void *)address;
  atexit(look);
  pthread_atfork(NULL, NULL, look);
}
