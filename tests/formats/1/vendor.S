  .text
  .globl vendor_expand
vendor_expand:
  .irp offset, 0, 8, 16, 24
  mov \offset(%rsi), %rax
  not %rax
  mov %rax, \offset(%rdi)
  .endr
  ret
  .section .note.GNU-stack, "", @progbits
