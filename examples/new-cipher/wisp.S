// Wisp, a toy cipher for the tutorial. Do not use it for anything else.

  .text

// void wisp_expand(uint64_t schedule[8], const uint8_t key[8])
  .globl wisp_expand
wisp_expand:
  mov (%rsi), %rax
  mov $8, %ecx
1:
  lea (%rax, %rax, 8), %rax
  rol $23, %rax
  stosq
  loop 1b
  ret

// void wisp_encrypt(uint64_t *out, const uint64_t *in, const uint64_t schedule[8])
  .globl wisp_encrypt
wisp_encrypt:
  mov (%rsi), %rax
  mov $8, %ecx
1:
  add -8(%rdx, %rcx, 8), %rax
  rol $13, %rax
  loop 1b
  mov %rax, (%rdi)
  ret

  .section .note.GNU-stack, "", @progbits
