// What C cannot say about stack frames and system calls.

#include "function.inc"

#include <sys/syscall.h>

#define ROOM 1024  // For a jmp_buf or a ucontext_t.

// `save` records this frame in ordinary memory. Then `store(to, record, stack pointer, return
// address)` makes that the caller's frame, and moves it to protected memory.
.macro save_callers_frame save, store
  push %rdi
  sub $ROOM, %rsp
  .cfi_def_cfa_offset ROOM + 16
  mov %rsp, %rdi
  call \save@PLT
  mov ROOM(%rsp), %rdi
  mov %rsp, %rsi
  lea ROOM + 16(%rsp), %rdx
  mov ROOM + 8(%rsp), %rcx
  call \store
  add $ROOM + 8, %rsp
  .cfi_def_cfa_offset 8
  xor %eax, %eax
  ret
.endm

  .text

function __keymoat_setjmp
  save_callers_frame _setjmp, keymoat_store_jump
end __keymoat_setjmp

function __keymoat_bsd_setjmp
  save_callers_frame setjmp, keymoat_store_jump
end __keymoat_bsd_setjmp

function __keymoat_sigsetjmp
  save_callers_frame __sigsetjmp, keymoat_store_jump
end __keymoat_sigsetjmp

function __keymoat_getcontext
  save_callers_frame getcontext, keymoat_store_context
end __keymoat_getcontext

  .hidden keymoat_return_from_signal
function keymoat_return_from_signal
  mov %rdi, %rsp
  mov $SYS_rt_sigreturn, %eax
  syscall
end keymoat_return_from_signal

  .hidden keymoat_call_on_stack
function keymoat_call_on_stack
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  and $-16, %rdx
  mov %rdx, %rsp
  mov %rdi, %rax
  mov %rsi, %rdi
  call *%rax
  leave
  .cfi_def_cfa %rsp, 8
  ret
end keymoat_call_on_stack

  .hidden keymoat_system_call
function keymoat_system_call
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  syscall
  ret
end keymoat_system_call

  .section .note.GNU-stack, "", @progbits
