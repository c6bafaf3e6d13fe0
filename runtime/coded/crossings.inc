// The ways between *plain* code, which stores what it likes as it is, and *coded* code, all of
// whose stores go through the codec. Both may run inside a gate.
//
// Plain code gets no register that could hold a secret or the key, but for its arguments. The
// kernel saves registers in the clear for a signal handler, so signals wait while coded code runs.
// Plain code always has the program's own mask of signals, and so may jump, unwind or fork as it
// likes.

#include <asm/unistd.h>

#define ENTRY_FRAME 64
#define SAVED_ENTRY 48
#define SAVED_RETURN 56
#define CALL_FRAME 72
#define TICKS 8192
#define TICK_FRAME (96 + 32 * CODEC_REGISTER)

  .section .note.keymoat, "a", @note
  .p2align 2
  .long 8, 8, CODEC_NOTE
  .asciz "keymoat"
  .quad CODEC

  .text

.macro keymoat_get register, at, base
  keymoat_get_low 14, \at, \base
  vmovq %xmm14, \register
.endm

.macro keymoat_function name
  .globl \name
  .hidden \name
  .type \name, @function
  .p2align 4
\name:
  .cfi_startproc
.endm

.macro keymoat_end name
  .cfi_endproc
  .size \name, . - \name
.endm

// rsi has the new set, and rdx the place for the old one.
.macro keymoat_change_signals how
  mov $\how, %edi
  mov $8, %r10d
  mov $__NR_rt_sigprocmask, %eax
  syscall
.endm

// The four halves of a crossing. They change no register that a callee must save, and those that
// suspend leave r8 and r9 alone as well.

.macro keymoat_resume
  mov __keymoat_coding@GOTPCREL(%rip), %rax
  mov CODING_BLOCKED(%rax), %rax
  keymoat_choose_signals
  mov __keymoat_coder@gottpoff(%rip), %r9
  mov %rax, %r8
  test %rax, %rax
  jz 1f
  mov %rax, -8(%rsp)
  lea -8(%rsp), %rsi
  mov %fs:0, %rdx
  lea CODER_MASK(%rdx, %r9), %rdx
  keymoat_change_signals 0  // SIG_BLOCK
1:
  mov %r9, %rdi
  mov %r8, %fs:CODER_BLOCKED(%rdi)
  movq $TICKS, %fs:CODER_TICKS(%rdi)
  keymoat_load_codec
.endm

.macro keymoat_resume_briefly
  mov __keymoat_coder@gottpoff(%rip), %rdi
  keymoat_keep_codec
.endm

.macro keymoat_suspend_briefly
  mov __keymoat_coder@gottpoff(%rip), %rdi
  keymoat_save_codec
  keymoat_clear_data
  .irp register, eax, ecx, edx, esi, r10d, r11d
  xor %\register, %\register
  .endr
.endm

.macro keymoat_suspend
  keymoat_suspend_briefly
  keymoat_clear_codec
  cmp %rax, %fs:CODER_BLOCKED(%rdi)
  je 1f
  mov %rax, %fs:CODER_BLOCKED(%rdi)
  mov %fs:0, %rsi
  lea CODER_MASK(%rsi, %rdi), %rsi
  keymoat_change_signals 2  // SIG_SETMASK
1:
.endm

.macro keymoat_describe_entry
  .set .Lkeymoat_slot, -16
  .irp register, rbp, rbx, r12, r13, r14, r15
  .cfi_offset %\register, .Lkeymoat_slot
  .set .Lkeymoat_slot, .Lkeymoat_slot - 8
  .endr
.endm

// uint32_t (void *block, keymoat_body *coded)
keymoat_function keymoat_cross_in
  .irp register, rbp, rbx, r12, r13, r14, r15, rdi
  push %\register
  .cfi_adjust_cfa_offset 8
  .endr
  keymoat_describe_entry
  mov %rsi, %rbx
  keymoat_resume
  mov %rsp, %fs:CODER_ENTRY(%rdi)
  mov (%rsp), %rdi
  call *%rbx
  mov %eax, %ebx
  xor %r8d, %r8d
  xor %r9d, %r9d
  keymoat_suspend
  mov %ebx, %eax
  .irp register, rdi, r15, r14, r13, r12, rbx, rbp
  pop %\register
  .cfi_adjust_cfa_offset -8
  .endr
  ret
keymoat_end keymoat_cross_in

.macro keymoat_for_saved_registers action
  \action %rbx, 0, %r11
  \action %rbp, 8, %r11
  \action %r12, 16, %r11
  \action %r13, 24, %r11
  \action %r14, 32, %r11
  \action %r15, 40, %r11
.endm

// Calls the plain function in r10, with six integers. The caller's registers wait in `frame`. An
// unwinder could not read the coded frames, so it goes from here straight to keymoat_cross_in's
// caller.
.macro keymoat_crossing name, frame, suspend, resume
keymoat_function \name
  sub $CALL_FRAME, %rsp
  .cfi_def_cfa_offset CALL_FRAME + 8
  mov \frame, %r11
  keymoat_for_saved_registers keymoat_put
  mov %r11, %rbx
  mov CALL_FRAME(%rsp), %rax
  mov %rax, SAVED_RETURN(%rbx)
  mov __keymoat_coder@gottpoff(%rip), %rax
  mov %fs:CODER_ENTRY(%rax), %rax
  mov %rax, SAVED_ENTRY(%rbx)
  .cfi_remember_state
  .cfi_escape 0x0f, 5, 0x73, SAVED_ENTRY, 0x06, 0x23, ENTRY_FRAME  // CFA = saved entry + its frame
  keymoat_describe_entry
  mov %r10, %rbp
  mov %rdi, %r12
  mov %rsi, %r13
  mov %rdx, %r14
  mov %rcx, %r15
  \suspend
  mov %r12, %rdi
  mov %r13, %rsi
  mov %r14, %rdx
  mov %r15, %rcx
  .irp register, eax, r12d, r13d, r14d, r15d
  xor %\register, %\register
  .endr
  call *%rbp
  mov %rax, %r12
  \resume
  mov SAVED_ENTRY(%rbx), %rax
  mov %rax, %fs:CODER_ENTRY(%rdi)
  mov SAVED_RETURN(%rbx), %rax
  mov %rax, CALL_FRAME(%rsp)
  .cfi_restore_state
  mov %r12, %rax
  mov %rbx, %r11
  keymoat_for_saved_registers keymoat_get_changing_flags
  add $CALL_FRAME, %rsp
  .cfi_def_cfa_offset 8
  ret
keymoat_end \name
.endm

keymoat_crossing keymoat_cross_out, %rsp, keymoat_suspend, keymoat_resume
// For `setjmp`. The caller gives a frame that outlives the call, in place of a sixth argument.
keymoat_crossing keymoat_cross_out_twice, %r9, keymoat_suspend, keymoat_resume
// For a function of the runtime's that neither waits nor calls back. The key stays in its
// registers.
keymoat_crossing keymoat_cross_out_briefly, %rsp, keymoat_suspend_briefly, keymoat_resume_briefly

// A long loop may be waiting for a handler, or to be cancelled. This changes the flags and
// `scratch`.
.macro keymoat_tick scratch
  mov __keymoat_coder@gottpoff(%rip), \scratch
  decq %fs:CODER_TICKS(\scratch)
  jnz .Lkeymoat_tick\@
  cmpq $0, %fs:CODER_BLOCKED(\scratch)
  je .Lkeymoat_tick\@
  call keymoat_let_signals_in
.Lkeymoat_tick\@:
.endm

.macro keymoat_for_other_registers general, vector
  .set .Lkeymoat_slot, 0
  .irp register, rax, rbx, rcx, rdx, rsi, rdi, r8, r9, r10, r11
  \general %\register, .Lkeymoat_slot, %rsp
  .set .Lkeymoat_slot, .Lkeymoat_slot + 8
  .endr
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
  .if \number < CODEC_REGISTER
  \vector \number, 96+32*\number, %rsp
  .endif
  .endr
.endm

keymoat_function keymoat_let_signals_in
  .cfi_undefined %rip
  sub $TICK_FRAME, %rsp
  keymoat_for_other_registers keymoat_put, keymoat_put_ymm
  mov %rsp, %rbx
  and $-16, %rsp
  .irp register, edi, esi, edx, ecx, r8d, r9d
  xor %\register, %\register
  .endr
  mov __keymoat_take_signals@GOTPCREL(%rip), %r10
  call keymoat_cross_out
  mov %rbx, %rsp
  keymoat_for_other_registers keymoat_get, keymoat_get_ymm
  add $TICK_FRAME, %rsp
  ret
keymoat_end keymoat_let_signals_in
