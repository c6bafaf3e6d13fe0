// Wisp, a toy cipher for the tutorial. Do not use it for anything else.

  .text

// void wisp_expand(uint64_t schedule[8], const uint8_t key[8])
  .globl wisp_expand
  .type wisp_expand, @function
wisp_expand:
  .cfi_startproc
  mov (%rsi), %rax
  mov $8, %ecx
1:
  lea (%rax, %rax, 8), %rax
  rol $23, %rax
  stosq
  loop 1b
  ret
  .cfi_endproc
  .size wisp_expand, . - wisp_expand

// void wisp_encrypt(uint64_t *out, const uint64_t *in, const uint64_t schedule[8])
  .globl wisp_encrypt
  .type wisp_encrypt, @function
wisp_encrypt:
  .cfi_startproc
  mov (%rsi), %rax
  mov $8, %ecx
1:
  add -8(%rdx, %rcx, 8), %rax
  rol $13, %rax
  loop 1b
  mov %rax, (%rdi)
  ret
  .cfi_endproc
  .size wisp_encrypt, . - wisp_encrypt

  .section .note.GNU-stack, "", @progbits
