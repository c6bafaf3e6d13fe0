// What guards ask of pages/page_map.c. Their callers save no register but rax and r11, and the compiler
// would spend more on saving others than on the lookup.

#include "base/function.inc"

// Leaves the entry for `address` in eax, and goes to `found` unless that is 0. A pointer may lie
// just past its buffer, so at the start of a page this goes on to `ask_again`.
.macro look_up address, low_half, found
  cmp keymoat_span + SPAN_START(%rip), %\address
  jb 8f
  cmp keymoat_span + SPAN_END(%rip), %\address
  ja 8f
  mov %\address, %rax
  shr $LEAF_SHIFT, %rax
  lea keymoat_leaves(%rip), %r11
  mov (%r11, %rax, 8), %r11
  test %r11, %r11
  jz 1f
  mov %\low_half, %eax
  shr $PAGE_SHIFT, %eax
  movzbl (%r11, %rax), %eax
  test %eax, %eax
  jnz \found
1:
  test $(1 << PAGE_SHIFT) - 1, %\low_half
  jz 9f
8:
.endm

.macro ask_again address, self
9:
  push %\address
  .cfi_adjust_cfa_offset 8
  dec %\address
  call \self
  pop %\address
  .cfi_adjust_cfa_offset -8
  ret
.endm

  .section keymoat_hot, "ax", @progbits

function __keymoat_is_protected
.Lis_protected:
  look_up rdi, edi, 2f
  xor %eax, %eax
  ret
2:
  push %rcx
  .cfi_adjust_cfa_offset 8
  mov %eax, %ecx
  test_stack r11
  mov %ecx, %eax
  jnc 3f
  mov STACKS_OPENS(%r11), %r11
  dec %ecx
  bt %rcx, %r11
  sbb %ecx, %ecx
  or %ecx, %eax
3:
  pop %rcx
  .cfi_adjust_cfa_offset -8
  ret
  ask_again rdi, .Lis_protected
end __keymoat_is_protected

function __keymoat_widen
.Lwiden:
  look_up rsi, esi, 3f
2:
  mov %rdi, %rax
  ret
3:
  dec %eax
  shl $LABEL_SHIFT, %rax
  jz 2b
  cmp %rax, %rdi
  je 2b
  test %rdi, %rdi
  jz 4f
  push %rsi
  .cfi_adjust_cfa_offset 8
  mov %rax, %rsi
  shr $LABEL_BITS, %rax
  or %rdi, %rax
  shr $LABEL_SHIFT - LABEL_BITS, %rax
  lea keymoat_joins(%rip), %r11
  movzbl (%r11, %rax), %eax
  shl $LABEL_SHIFT, %rax
  jnz 5f
  call keymoat_join_quietly
5:
  pop %rsi
  .cfi_adjust_cfa_offset -8
4:
  ret
  ask_again rsi, .Lwiden
end __keymoat_widen

  .section .note.GNU-stack, "", @progbits
