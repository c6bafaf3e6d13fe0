// The gates for a call whose arguments all fit in registers. They stay there, and the callee's
// address comes in r10, together with the label, so such a call site is hardly longer than a plain
// one. When no gate is needed, these go straight on to the callee. The common gate and the reverse
// gate are in gates.S; for any other, they gather a `struct call` for calls.c.

#include "base/function.inc"

// A variadic callee looks at al.
.macro go_on
  xor %eax, %eax
  jmp *%r10
.endm

// Calls `handler(call)`, whose mask is in rax.
.macro gather handler
  .irp register, rax, rax, r10, r9, r8, rcx, rdx, rsi, rdi  // The first one aligns the stack.
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  mov %rsp, %rdi
  call \handler
  add $72, %rsp
  .cfi_adjust_cfa_offset -72
  ret
.endm

  .section keymoat_hot, "ax", @progbits

// A gate from closed code that is not like the thread's latest. The mask is in rax.
  .hidden enter_another_label
function enter_another_label
  push %rax
  push %rdi
  push %rdi
  .cfi_adjust_cfa_offset 24
  mov $-1 << LABEL_SHIFT, %rdi
  and %r10, %rdi
  call keymoat_change_label_quickly
  mov %rax, %r11
  test %rax, %rax
  cmovnz %rdi, %rax
  xor %rax, %r10
  pop %rdi
  pop %rdi
  pop %rax
  .cfi_adjust_cfa_offset -24
  test %r11, %r11
  jz enter_the_long_way
  cmpb $0, keymoat_settings + SETTINGS_IS_SEALED(%rip)
  je keymoat_enter_with_registers
  push %rax  // What sealing.c would do for a process's only thread.
  .cfi_adjust_cfa_offset 8
  mov keymoat_sealer@gottpoff(%rip), %rax
  movb $1, %fs:SEALER_TRAPS_CALLS(%rax)
  movb $1, keymoat_is_busy(%rip)
  mov (%rsp), %rax
  call keymoat_enter_with_registers
  mov %rax, (%rsp)
  call keymoat_end_sealed_gate
  pop %rax
  .cfi_adjust_cfa_offset -8
  ret
enter_the_long_way:
  gather keymoat_enter_for
end enter_another_label

// The rest of the result's register may hold a secret.
.irp bits, 0, 8, 16, 32, 64
  .set mask, (1 << (\bits / 2) << (\bits / 2)) - 1

function __keymoat_enter_call_\bits
  test_stack r11
  jnc 1f
  go_on
1:
  mov $mask, %rax
  cmpb $0, keymoat_enters_slowly(%rip)
  jne enter_another_label
  cmpq $0, STACKS_LABEL(%r11)
  je keymoat_enter_with_registers
  jmp enter_another_label
end __keymoat_enter_call_\bits

function __keymoat_enter_label_call_\bits
  test_stack r11
  mov %r10, %rax
  jnc 1f
  shr $LABEL_SHIFT, %rax
  mov STACKS_OPENS(%r11), %r11
  bt %rax, %r11
  jnc 2f
  shl $LABEL_SHIFT, %rax
  xor %rax, %r10
  go_on
1:
  xor STACKS_LABEL(%r11), %rax
  shr $LABEL_SHIFT, %rax
  or keymoat_enters_slowly(%rip), %al
  mov $mask, %rax
  jnz enter_another_label
  xor STACKS_LABEL(%r11), %r10
  jmp keymoat_enter_with_registers
2:
  mov $mask, %rax
  jmp enter_the_long_way
end __keymoat_enter_label_call_\bits

function __keymoat_stay_open_call_\bits
  mov $mask, %rax
  gather keymoat_stay_open_for
end __keymoat_stay_open_call_\bits
.endr

// So may a register that holds no argument. Each entry clears one, and falls into the next.
.macro leave_with count, unused
  .globl __keymoat_leave_call_\count
  .type __keymoat_leave_call_\count, @function
__keymoat_leave_call_\count:
  xor %\unused, %\unused
.endm

function __keymoat_leave_call_0
  xor %edi, %edi
.Lleave_with_one:
  leave_with 1, esi
  leave_with 2, edx
  leave_with 3, ecx
  leave_with 4, r8d
  leave_with 5, r9d
  leave_with 6, eax
  test_stack r11
  jnc 1f
  cmpl $0, STACKS_STAYS_OPEN(%r11)
  je keymoat_leave_with_registers
1:
  go_on
end __keymoat_leave_call_0

function __keymoat_leave
  mov %rdi, %r10
  mov %rsi, %rdi
  jmp .Lleave_with_one
end __keymoat_leave

  .section .note.GNU-stack, "", @progbits
