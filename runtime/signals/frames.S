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

  

  .section .note.GNU-stack, "", @progbits
