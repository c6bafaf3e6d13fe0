// What the functions in assembly share.

#include "layout.h"

.macro function name
  .globl \name
  .type \name, @function
  .p2align 6
\name:
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm

// Leaves the thread's stacks in `register`, and sets the carry flag if rsp is on the protected one.
.macro test_stack register=rcx
  mov keymoat_thread@gottpoff(%rip), %\register
  mov %fs:THREAD_STACKS(%\register), %\register
  mov %rsp, %rax
  sub STACKS_BOTTOM(%\register), %rax
  cmp STACKS_SIZE(%\register), %rax
.endm
