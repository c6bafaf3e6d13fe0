// The start and the end of a function in assembly.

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
