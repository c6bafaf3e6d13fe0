// `setjmp` and `getcontext` into protected memory. jumps.c has the rest.

#include "base/function.inc"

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

  .section .note.GNU-stack, "", @progbits
