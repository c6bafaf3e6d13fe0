// What C cannot say about the frame of a signal.

#include "base/function.inc"

#include <sys/syscall.h>

// `keymoat scan` knows the code that may write PKRU by this section.
  .section keymoat_gates, "ax", @progbits

// The kernel starts every handler with the key closed, even on the protected stack. It leaves most
// registers as the interrupted code had them, and restores them all afterwards.
  .hidden keymoat_signal_entry
function keymoat_signal_entry
  .irp register, ebx, ebp, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d
  xor %\register, %\register
  .endr
  cmpb $0, keymoat_settings + SETTINGS_IS_SEALED(%rip)
  jne keymoat_sealed_entry
.Lon_its_stack:
  test_stack
  jnc keymoat_on_signal
  cmpl $0, keymoat_labels + LABELS_KEY_BITS(%rip)
  je keymoat_on_signal
  mov %rdx, %r8
  mov %rcx, %r9
  xor %ecx, %ecx
  rdpkru
  and STACKS_OTHER_BITS(%r9), %eax
  wrpkru
  mov %r8, %rdx
  jmp keymoat_on_signal
end keymoat_signal_entry

// paging.c comes first. The frame may be on a stack that is closed.
  .hidden keymoat_sealed_entry
function keymoat_sealed_entry
  .cfi_undefined %rip
  mov %edi, %r12d
  mov %rsi, %r13
  mov %rdx, %r14
  mov keymoat_sealer@gottpoff(%rip), %rax
  cmpb $0, %fs:SEALER_IS_SHELTERED(%rax)
  je 1f
  xor %ecx, %ecx
  rdpkru
  mov keymoat_settings + SETTINGS_SHELTER_BITS(%rip), %r8d
  not %r8d
  and %r8d, %eax
  wrpkru
1:
  mov %r14, %rdx
  sub $8, %rsp
  call keymoat_sort_signal
  mov %r14, %rsp
  test %rax, %rax
  jz keymoat_resume
  sub %r14, %r13
  mov %rax, %r14
  lea -8(%rax), %rsp
  lea 2f(%rip), %rbx
  jmp keymoat_allow_paging
2:
  mov %r12d, %edi
  lea (%r14, %r13), %rsi
  mov %r14, %rdx
  jmp .Lon_its_stack
end keymoat_sealed_entry

  .text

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

// Like a system call, it changes only rax, rcx and r11, and leaves the red zone alone.
  .hidden keymoat_stand_in_entry
function keymoat_stand_in_entry
  .cfi_undefined %rip
  lea -128(%rsp), %rsp
  push %rcx
  push %rbp
  mov %rsp, %rbp
  .cfi_def_cfa %rbp, 144
  .cfi_offset %rip, -136
  .cfi_offset %rbp, -144
  .irp register, r9, r8, r10, rdx, rsi, rdi
  push %\register
  .endr
  mov %rax, %rdi
  mov %rsp, %rsi
  and $-16, %rsp
  call keymoat_stand_in
  lea -48(%rbp), %rsp
  .irp register, rdi, rsi, rdx, r10, r8, r9, rbp
  pop %\register
  .endr
  .cfi_def_cfa %rsp, 136
  .cfi_restore %rbp
  ret $128
end keymoat_stand_in_entry

  .section .note.GNU-stack, "", @progbits
