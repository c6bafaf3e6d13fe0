  .text
  .globl invert
invert:
  mov (%rsi), %rax
  not %rax
  mov %rax, (%rdi)
  ret

  .section .note.GNU-stack, "", @progbits
