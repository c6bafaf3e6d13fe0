// Ways out of a gate other than its end. Hardened code takes the reverse gate before it calls
// these. Outside code that runs inside a gate does not, and would carry the open key along.

#include "libc.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// What `longjmp` means under _FORTIFY_SOURCE.
_Noreturn void __longjmp_chk(jmp_buf place, int value);

REPLACE(longjmp, our_longjmp);
REPLACE(_longjmp, our_bsd_longjmp);
REPLACE(siglongjmp, our_siglongjmp);
REPLACE(__longjmp_chk, our_checked_longjmp);
REPLACE(swapcontext, our_swapcontext);
REPLACE(setcontext, our_setcontext);
REPLACE(exit, our_exit);
REPLACE(quick_exit, our_quick_exit);
REPLACE(fork, our_fork);

// glibc hides these two with a rotation and the thread's pointer guard.
enum { STACK_POINTER = 6, RETURN_ADDRESS = 7, ROTATION = 17 };

static uintptr_t pointer_guard(void) {
  uintptr_t guard = 0;
  __asm__("mov %%fs:0x30, %0" : "=r"(guard));
  return guard;
}

static const char *target_of(const struct __jmp_buf_tag *place) {
  const uintptr_t target =
      __builtin_rotateright64(place->__jmpbuf[STACK_POINTER], ROTATION) ^ pointer_guard();
  return (const char *)target; // NOLINT(performance-no-int-to-ptr)
}

// A cleanup handler's buffer ends where the mask would start.
void keymoat_store_jump(void *to, struct __jmp_buf_tag *record, uintptr_t stack, uintptr_t code) {
  record->__jmpbuf[STACK_POINTER] = (long)__builtin_rotateleft64(stack ^ pointer_guard(), ROTATION);
  record->__jmpbuf[RETURN_ADDRESS] = (long)__builtin_rotateleft64(code ^ pointer_guard(), ROTATION);
  keymoat_copy_in(to, record,
                  offsetof(struct __jmp_buf_tag, __saved_mask) +
                      (record->__mask_was_saved ? sizeof(uint64_t) : 0));
}

struct jump {
  void (*function)(struct __jmp_buf_tag *, int);
  struct __jmp_buf_tag *place; // Null for the copy.
  int value;
  jmp_buf copy;
};

// Gets to the side that the `setjmp` was on, and jumps there.
static uint32_t jump(void *block) {
  struct jump *wish = block;
  struct __jmp_buf_tag *place = wish->place ? wish->place : wish->copy;
  if (!keymoat_in_gate() && keymoat_pages_are_protected(place))
    return __keymoat_enter(jump, wish, keymoat_label_at(place));
  if (keymoat_settings.codec && wish->place && keymoat_pages_are_protected(place)) {
    keymoat_copy_out(wish->copy, place, sizeof wish->copy);
    place = wish->copy, wish->place = NULL;
  }
  const char *target = target_of(place);
  if (!keymoat_in_gate() && keymoat_pages_are_protected(target)) {
    const keymoat_label label = keymoat_label_at(target);
    keymoat_make_current(keymoat_stacks_of(keymoat_current_stacks(), label));
    return __keymoat_enter(jump, wish, label);
  }
  if (keymoat_in_gate() && !keymoat_on_protected_stack(target)) {
    memmove(wish->copy, place, sizeof wish->copy);
    wish->place = NULL;
    keymoat_run_closed(jump, wish, sizeof *wish);
  }
  keymoat_abandon_frames(__builtin_frame_address(0), target);
  keymoat_abandon_stages(__builtin_frame_address(0), target);
  __keymoat_new_label = 0;
  keymoat_scratch.mode = SCRATCH_ORDINARY;
  wish->function(place, wish->value);
  return 0;
}

#define DEFINE_LONGJMP(name, ours)                                                                 \
  static void ours(struct __jmp_buf_tag place[1], int value) {                                     \
    jump(&(struct jump){.function = NEXT(name), .place = place, .value = value});                  \
    __builtin_unreachable();                                                                       \
  }

DEFINE_LONGJMP(longjmp, our_longjmp)
DEFINE_LONGJMP(_longjmp, our_bsd_longjmp)
DEFINE_LONGJMP(siglongjmp, our_siglongjmp)
DEFINE_LONGJMP(__longjmp_chk, our_checked_longjmp)

// Saving a context leaves its link and its stack as they are.
static void store_registers(ucontext_t *to, ucontext_t *record) {
  const size_t start = offsetof(ucontext_t, uc_mcontext);
  record->uc_mcontext.fpregs = &to->__fpregs_mem;
  keymoat_copy_in((char *)to + start, (char *)record + start, sizeof *to - start);
}

void keymoat_store_context(ucontext_t *to, ucontext_t *record, greg_t stack, greg_t code) {
  record->uc_mcontext.gregs[REG_RSP] = stack;
  record->uc_mcontext.gregs[REG_RIP] = code;
  store_registers(to, record);
}

struct switching {
  ucontext_t *from;
  const ucontext_t *to;
  int result;
};

static int switch_to(ucontext_t *from, const ucontext_t *to) {
  if (keymoat_pages_are_protected(pointer_in(to, REG_RSP))) {
    keymoat_say("cannot switch to a context that was saved inside a gate", NULL);
    abort();
  }
  return from ? NEXT(swapcontext)(from, to) : NEXT(setcontext)(to);
}

// glibc can only use contexts in ordinary memory.
__attribute__((noinline)) static int switch_by_copies(ucontext_t *from, const ucontext_t *to) {
  ucontext_t here, there;
  volatile bool is_back = false;
  keymoat_copy_out(&there, to, sizeof there);
  there.uc_mcontext.fpregs = &there.__fpregs_mem;
  if (from && getcontext(&here) == 0 && !is_back)
    store_registers(from, &here);
  if (is_back)
    return 0;
  is_back = true;
  return switch_to(NULL, &there);
}

static uint32_t switch_closed(void *block) {
  struct switching *wish = block;
  const bool is_protected =
      keymoat_pages_are_protected(wish->from) || keymoat_pages_are_protected(wish->to);
  wish->result = (is_protected ? switch_by_copies : switch_to)(wish->from, wish->to);
  return 0;
}

static int our_swapcontext(ucontext_t *from, const ucontext_t *to) {
  struct switching wish = {from, to, 0};
  keymoat_run_closed(switch_closed, &wish, sizeof wish);
  return wish.result;
}

static int our_setcontext(const ucontext_t *to) { return our_swapcontext(NULL, to); }

static uint32_t exit_closed(void *status) { NEXT(exit)(*(int *)status); }
static uint32_t quick_exit_closed(void *status) {
  NEXT(quick_exit)(*(int *)status);
  __builtin_unreachable();
}

static void our_exit(int status) {
  keymoat_run_closed(exit_closed, &status, sizeof status);
  __builtin_unreachable();
}

static void our_quick_exit(int status) {
  keymoat_run_closed(quick_exit_closed, &status, sizeof status);
  __builtin_unreachable();
}

static uint32_t fork_closed(void *child) {
  *(pid_t *)child = NEXT(fork)();
  return 0;
}

static pid_t our_fork(void) {
  pid_t child = 0;
  keymoat_run_closed(fork_closed, &child, sizeof child);
  return child;
}
