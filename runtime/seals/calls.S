// What C cannot say about sealing: the system calls that the kernel lets past its trap, and changes
// of stack.

#include "base/function.inc"

#include <asm/errno.h>
#include <sys/syscall.h>

#define SET_MASK 2
#define WORK_STACK_SIZE 16384

.macro label name
  .globl \name
  .hidden \name
\name:
.endm

.macro set_mask
  mov $SET_MASK, %edi
  mov $8, %r10d
  mov $SYS_rt_sigprocmask, %eax
  syscall
.endm

  .section .rodata
  .p2align 3
all_signals:
  .quad -1
all_but_paging_signals:
  .quad ~(1 << 10 | 1 << 30)

  .bss
  .p2align 4
  .zero WORK_STACK_SIZE
work_stack:
label keymoat_lane_ends
  .zero 8 * LANES
label keymoat_work_stack_is_taken
  .zero 4

  .section .text.keymoat_untrapped, "ax", @progbits
  .balign OWN_CALLS_SIZE
label keymoat_own_calls

  .hidden keymoat_own_call
function keymoat_own_call
  mov %rdi, %rax
  mov %rsi, %rdi
  mov %rdx, %rsi
  mov %rcx, %rdx
  mov %r8, %r10
  mov %r9, %r8
  mov 8(%rsp), %r9
  syscall
  ret
end keymoat_own_call

// While signals are blocked, this touches no stack that the caller may be on. A gate's registers
// stay on that one.
  .hidden keymoat_with_window
function keymoat_with_window
  .cfi_undefined %rip
  .irp register, rbp, rbx, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, %rbp
  mov %rdi, %r12
  mov %rsi, %r13
  mov %rdx, %r14
  mov %rcx, %r15
  mov %r8, %rbx
  mov %fs:0, %rdx
  add keymoat_sealer@gottpoff(%rip), %rdx
  add $SEALER_MASK, %rdx
  lea all_signals(%rip), %rsi
  set_mask
1:
  lock btsl $0, keymoat_work_stack_is_taken(%rip)
  jnc 2f
  mov $SYS_sched_yield, %eax
  syscall
  jmp 1b
2:
  lea work_stack(%rip), %rsp
  mov %r12, %rdi
  mov %r13, %rsi
  mov %r14, %rdx
  mov %r15, %rcx
  mov keymoat_sealer@gottpoff(%rip), %r13
  call *%rbx
  mov %rax, %r12
  mov %rbp, %rsp
  movl $0, keymoat_work_stack_is_taken(%rip)
  mov %fs:0, %rsi
  lea SEALER_MASK(%rsi, %r13), %rsi
  xor %edx, %edx
  set_mask
  mov %r12, %rax
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  ret
end keymoat_with_window

// For signals/frames.S. The first returns from the signal whose context rsp is at. The second lets
// pages be brought in again, and goes on at rbx.
label keymoat_resume
  mov $SYS_rt_sigreturn, %eax
  syscall
label keymoat_allow_paging
  lea all_but_paging_signals(%rip), %rsi
  xor %edx, %edx
  set_mask
  jmp *%rbx

  .hidden keymoat_start_bare_thread
function keymoat_start_bare_thread
  .cfi_undefined %rip
  mov %rdx, %r9
  mov %rsi, %rdx
  mov %rsi, %r10
  mov %rdi, %rsi
  mov $BARE_THREAD, %edi
  mov $SYS_clone, %eax
  syscall
  test %eax, %eax
  jz 1f
  ret
1:
  call *%r9
  xor %edi, %edi
  mov $SYS_exit, %eax
  syscall
end keymoat_start_bare_thread

  .org keymoat_own_calls + OWN_CALLS_SIZE

// A signal takes the thread out of here before any handler runs.
label keymoat_passage
  syscall
  mov keymoat_sealer@gottpoff(%rip), %r11
  movb $0, %fs:SEALER_HAS_PINS(%r11)
  mov %fs:SEALER_RETURN_ADDRESS(%r11), %rcx
  cmp $-EFAULT, %rax
  jne 1f
  cmpq $0, %fs:SEALER_RETRY(%r11)
  je 1f
  mov %fs:SEALER_NUMBER(%r11), %rax
label keymoat_retrying
  jmp *%fs:SEALER_RETRY(%r11)
1:
  jmp *%rcx
label keymoat_passage_end

// A child may have neither its parent's stack nor its TLS.
label keymoat_lanes
  .set lane, 0
  .rept LANES
  syscall
  jmp *keymoat_lane_ends + 8 * lane(%rip)
  .set lane, lane + 1
  .org keymoat_lanes + LANE_SIZE * lane
  .endr
label keymoat_untrapped_end

  .text
  .hidden keymoat_call_in_vault
function keymoat_call_in_vault
  .cfi_undefined %rip
  xchg %rsp, %r8
  push %r8
  push %r8
  call *%rcx
  pop %rsp
  movzbl %al, %eax
  .irp register, ecx, edx, esi, edi, r8d, r9d, r10d, r11d
  xor %\register, %\register
  .endr
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  xorps %xmm\number, %xmm\number
  .endr
  ret
end keymoat_call_in_vault

// `keymoat scan` knows the code that may write PKRU by this section.
  .section keymoat_gates, "ax", @progbits

.macro change_vault name, also:vararg
  .hidden \name
function \name
  mov keymoat_settings + SETTINGS_VAULT_BITS(%rip), %esi
  xor %ecx, %ecx
  rdpkru
  or %esi, %eax
  \also
  wrpkru
  ret
end \name
.endm

change_vault keymoat_close_vault
change_vault keymoat_open_vault, xor %esi, %eax

  .section .note.GNU-stack, "", @progbits
