// The gates. A signal may arrive between any two instructions here, so at each of them: the key is
// open whenever rsp is on the protected stack, and no register holds a secret when it is not.

#include "layout.h"

#define THREAD(field) %fs:THREAD_##field(%rbx)
#define KEY_BITS keymoat_settings + SETTINGS_KEY_BITS(%rip)
#define VECTORS keymoat_settings + SETTINGS_VECTORS(%rip)

.macro function name
  .globl \name
  .type \name, @function
  .p2align 4
\name:
  .cfi_startproc
.endm

.macro end name
  .cfi_endproc
  .size \name, . - \name
.endm

// `thread` holds the offset of keymoat_thread. Sets the carry flag if rsp is on the protected stack.
.macro test_stack thread
  mov %rsp, %rax
  sub %fs:THREAD_STACK(\thread), %rax
  cmp %fs:THREAD_STACK_SIZE(\thread), %rax
.endm

// These use no stack, and change only rax, rcx and rdx.
.macro open_key
  xor %ecx, %ecx
  rdpkru
  or KEY_BITS, %eax
  xor KEY_BITS, %eax
  wrpkru
.endm

.macro close_key
  xor %ecx, %ecx
  rdpkru
  or KEY_BITS, %eax
  wrpkru
.endm

// On the ordinary stack, with either back end.
.macro switch_access with_key, without_key
  cmpl $0, KEY_BITS
  jne 8f
  call \without_key
  jmp 9f
8:
  \with_key
9:
.endm

.macro clear_scratch_registers
  .irp register, eax, ecx, edx, esi, edi, r8d, r9d, r10d, r11d
  xor %\register, %\register
  .endr
  call keymoat_clear_vector_registers
.endm

.macro save_registers
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  .set slot, -24
  .irp register, rbx, r12, r13, r14, r15
  push %\register
  .cfi_offset %\register, slot
  .set slot, slot - 8
  .endr
.endm

.macro restore_registers
  .irp register, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .endr
  .cfi_def_cfa %rsp, 8
.endm

  .text

// vzeroall misses zmm16 to zmm31 and the mask registers, which glibc's memmove uses.
  .hidden keymoat_clear_vector_registers
function keymoat_clear_vector_registers
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  pxor %mm\number, %mm\number  // The x87 registers, too.
  .endr
  emms
  cmpl $VECTORS_AVX, VECTORS
  jb 2f
  je 1f
  .irp number, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
  vpxord %xmm\number, %xmm\number, %xmm\number
  .endr
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  kxorw %k\number, %k\number, %k\number
  .endr
1:
  vzeroall
  ret
2:
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  pxor %xmm\number, %xmm\number
  .endr
  ret
end keymoat_clear_vector_registers

// Nesting shows in rsp. PKRU cannot tell, because a new thread inherits an open key.
function __keymoat_enter
  mov keymoat_thread@gottpoff(%rip), %rcx
  test_stack %rcx
  jc run_in_place
  save_registers
  mov %rcx, %rbx
  mov %rdi, %r12
  mov %rsi, %r13
  push THREAD(ORDINARY_TOP)
  cmpq $0, THREAD(STACK_SIZE)
  jne 1f
  call keymoat_attach_thread
1:
  mov %rsp, THREAD(ORDINARY_TOP)
  switch_access open_key, keymoat_hold_open
  mov THREAD(PROTECTED_TOP), %rsp
  mov %r13, %rdi
  call *%r12
  mov %eax, %r12d
  clear_scratch_registers
  lea -48(%rbp), %rsp
  switch_access close_key, keymoat_let_close
  pop THREAD(ORDINARY_TOP)
  mov %r12d, %eax
  restore_registers
  ret
run_in_place:
  mov %rdi, %rax
  mov %rsi, %rdi
  jmp *%rax
end __keymoat_enter

function __keymoat_leave
  mov keymoat_thread@gottpoff(%rip), %rcx
  test_stack %rcx
  jnc run_in_place
  cmpb $0, %fs:THREAD_STAYS_OPEN(%rcx)
  jne run_in_place
  save_registers
  mov %rcx, %rbx
  mov %rdi, %r12
  mov %rsi, %r13
  push THREAD(PROTECTED_TOP)
  mov %rsp, THREAD(PROTECTED_TOP)
  xor %r14d, %r14d
  xor %r15d, %r15d
  clear_scratch_registers
  mov THREAD(ORDINARY_TOP), %rsp
  .cfi_remember_state
  .cfi_def_cfa %rsp, 8  // An unwinder must stop here: the frames above are closed to it.
  .cfi_undefined %rip
  .irp register, rbp, rbx, r12, r13, r14, r15
  .cfi_undefined %\register
  .endr
  switch_access close_key, keymoat_let_close
  mov %r13, %rdi
  call *%r12
  mov %eax, %r12d
  switch_access open_key, keymoat_hold_open
  lea -48(%rbp), %rsp
  .cfi_restore_state
  pop THREAD(PROTECTED_TOP)
  mov %r12d, %eax
  restore_registers
  ret
end __keymoat_leave

// The kernel starts every handler with the key closed, even on the protected stack.
  .hidden keymoat_signal_entry
function keymoat_signal_entry
  mov keymoat_thread@gottpoff(%rip), %rcx
  test_stack %rcx
  jnc keymoat_on_signal
  cmpl $0, KEY_BITS
  je keymoat_on_signal
  mov %rdx, %r8
  open_key
  mov %r8, %rdx
  jmp keymoat_on_signal
end keymoat_signal_entry

  .section .note.GNU-stack, "", @progbits
