// The gates. A signal may arrive between any two instructions here, so at each of them: the key is
// open whenever rsp is on the protected stack, and no register holds a secret when it is not.

#include "base/function.inc"

#define STACKS(field) STACKS_##field(%rbx)
#define PERSONALITY_ENCODING 0x1b  // DW_EH_PE_pcrel | DW_EH_PE_sdata4
#define KEY_BITS keymoat_labels + LABELS_KEY_BITS(%rip)
#define VECTORS keymoat_settings + SETTINGS_VECTORS(%rip)

// One end of an entry of keymoat_windows.
.macro window_bound
.Lbound\@:
  .pushsection .rodata
  .long .Lbound\@ - keymoat_gates_start
  .popsection
.endm

// The key has just been closed. `keymoat verify` finds this byte by its section, and stops there.
.macro closed_here
.Lclosed\@:
  nop
  .pushsection keymoat_exits, "aR"
  .long .Lclosed\@ - .
  .popsection
.endm

// These use no stack, and change only rax, rcx and rdx. Other work can go between reading the rights
// and writing them, where it costs least, if it leaves eax alone.
.macro read_rights
  xor %ecx, %ecx
  rdpkru
  window_bound
.endm

.macro write_rights
  window_bound
  wrpkru
.endm

.macro write_open stacks=rbx
  and STACKS_OTHER_BITS(%\stacks), %eax
  write_rights
.endm

.macro write_closed
  or KEY_BITS, %eax
  write_rights
.endm

.macro with_keys step
  cmpl $0, KEY_BITS
  je 9f
  \step
9:
.endm

.macro the_long_way function
  cmpb $0, keymoat_enters_slowly(%rip)
  je 9f
  call \function
9:
.endm

// The zeroing idioms cost less than vzeroall, which misses zmm16 to zmm31 and the mask registers
// anyway. glibc's memmove uses those.
.macro clear_vector_registers
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  pxor %mm\number, %mm\number  // The x87 registers, too.
  .endr
  emms
  lea 7f(%rip), %r11
  cmpl $VECTORS_AVX, VECTORS
  jb 7f
  vzeroupper
  ja clear_avx512_registers
7:
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
  xorps %xmm\number, %xmm\number
  .endr
.endm

.macro save_registers names:vararg
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  .set slot, -24
  .irp register, \names
  push %\register
  .cfi_offset %\register, slot
  .set slot, slot - 8
  .endr
.endm

.macro restore_registers names:vararg
  .irp register, \names, rbp
  pop %\register
  .endr
  .cfi_def_cfa %rsp, 8
.endm

// A gate's second half comes twice: after its call, and as a landing pad for unwind.c. There it
// ends by unwinding on, from the other side. r12 holds the result, or else the exception.
.macro second_half gate, trim, steps, last, names:vararg
  .pushsection .data.rel.ro, "aw"
  .quad .L\gate\()_call_site, .L\gate\()_landing_pad
  .popsection
.L\gate\()_call_site:
  .cfi_remember_state
  \trim
  xchg %rax, %r12
  \steps
  mov %r12, %rax
  restore_registers \names
  \last
  ret
.L\gate\()_landing_pad:
  .cfi_restore_state
  xchg %rax, %r12
  \steps
  mov %r12, %rdi
  restore_registers \names
  jmp keymoat_unwind_on
.endm

// Each second half adds its call site and its landing pad.
  .section .data.rel.ro, "aw"
  .p2align 3
  .globl keymoat_landings
  .hidden keymoat_landings
keymoat_landings:

  .section .rodata
  .p2align 2
  .globl keymoat_windows
  .hidden keymoat_windows
keymoat_windows:

// `keymoat scan` knows the gates by this section.
  .section keymoat_gates, "ax", @progbits
  .globl keymoat_gates_start
  .hidden keymoat_gates_start
keymoat_gates_start:

// Goes on at r11. eax has the rights, or nothing.
clear_avx512_registers:
  window_bound
  .irp number, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
  vpxord %xmm\number, %xmm\number, %xmm\number
  .endr
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7
  kxorw %k\number, %k\number, %k\number
  .endr
  window_bound
  jmp *%r11

// rax has what r12 had: the protected top, which a jump inside the gate may have left lower.
.macro come_out when
  mov %rax, STACKS(PROTECTED_TOP)
  xor %ecx, %ecx
  xor %edx, %edx
  \when read_rights
  .irp register, esi, edi, r8d, r9d, r10d
  xor %\register, %\register
  .endr
  clear_vector_registers
  lea -24(%rbp), %rsp
  \when write_closed
  pop STACKS(ORDINARY_TOP)
.endm

// `stacks` is the register that has them. This leaves the arguments in rdi, rsi, r8 and r9 alone.
.macro go_in stacks, when
  .cfi_personality PERSONALITY_ENCODING, keymoat_personality
  save_registers rbx, r12
  mov %\stacks, %rbx
  mov STACKS(ORDINARY_TOP), %r12
  push %r12
  \when read_rights
  lea -8(%rsp), %r11  // Aligned for the calls of the reverse gate.
  mov %r11, STACKS(ORDINARY_TOP)
  test %r12, %r12
  cmovnz STACKS(FIRST_GATE), %r11
  mov %r11, STACKS(FIRST_GATE)
  mov STACKS(PROTECTED_TOP), %r12
  \when write_open
  mov %r12, %rsp
.endm

.macro gate name, stacks, when, last
  go_in \stacks, \when
  mov %rdi, %rax
  mov %rsi, %rdi
  call *%rax
  second_half \name, "mov %eax, %eax", "come_out \when", \last, r12, rbx
.endm

// Nesting shows in rsp. PKRU cannot tell, because a new thread inherits an open key.
//
// Nothing runs in the shadow of WRPKRU, so each push and each branch here can be measured.
function __keymoat_enter
  test_stack
  jc 1f
  cmp STACKS_LABEL(%rcx), %rdx
  jne keymoat_enter_slowly
  cmpb $0, keymoat_enters_slowly(%rip)
  jne keymoat_enter_slowly
  gate enter, rcx, , closed_here
1:
  mov STACKS_OPENS(%rcx), %rcx
  mov %rdx, %rax
  shr $LABEL_SHIFT, %rax
  bt %rax, %rcx
  jnc keymoat_enter_slowly
  mov %rdi, %rax
  mov %rsi, %rdi
  jmp *%rax
end __keymoat_enter

// The short way for calls.S: r10 has the callee, r11 the stacks, and rax the mask of the result.
  .hidden keymoat_enter_with_registers
function keymoat_enter_with_registers
  movq %rax, %xmm0
  movq %rcx, %xmm1
  movq %rdx, %xmm2
  go_in r11
  sub $16, %rsp
  movq %xmm0, (%rsp)
  movq %xmm1, %rcx
  movq %xmm2, %rdx
  xor %eax, %eax
  call *%r10
  second_half registers, "and (%rsp), %rax", come_out, closed_here, r12, rbx
end keymoat_enter_with_registers

  .hidden keymoat_switch_stacks
function keymoat_switch_stacks
  gate switch, rdx, with_keys
end keymoat_switch_stacks

// The closed code may have run other coroutines, or moved this one to another thread.
.macro go_back_in
  mov keymoat_thread@gottpoff(%rip), %rcx
  mov %rbx, %fs:THREAD_STACKS(%rcx)
  the_long_way keymoat_hold_open
  with_keys read_rights
  with_keys write_open
  lea -48(%rbp), %rsp
  .cfi_def_cfa %rbp, 16
  .cfi_restore %rip
  .set slot, -16
  .irp register, rbp, rbx, r12, r13, r14, r15
  .cfi_offset %\register, slot
  .set slot, slot - 8
  .endr
  pop STACKS(PROTECTED_TOP)
.endm

// The reverse gate, for calls.S: r10 has the callee and r11 the stacks. A register that could hold
// an argument holds one, or zero.
  .hidden keymoat_leave_with_registers
function keymoat_leave_with_registers
  .cfi_personality PERSONALITY_ENCODING, keymoat_personality
  save_registers rbx, r12, r13, r14, r15
  mov %r11, %rbx
  mov %r10, %r12
  mov %rdx, %r13
  mov %rcx, %r14
  push STACKS(PROTECTED_TOP)
  mov %rsp, STACKS(PROTECTED_TOP)
  xor %eax, %eax
  xor %r15d, %r15d
  clear_vector_registers
  mov STACKS(ORDINARY_TOP), %rsp
  .cfi_def_cfa %rsp, 8  // An unwinder must stop here: the frames above are closed to it.
  .cfi_undefined %rip
  .irp register, rbp, rbx, r12, r13, r14, r15
  .cfi_undefined %\register
  .endr
  with_keys read_rights
  with_keys write_closed
  the_long_way keymoat_let_close_quietly
  mov %r13, %rdx
  mov %r14, %rcx
  xor %eax, %eax
  closed_here
  call *%r12
  second_half leave, , go_back_in, , r15, r14, r13, r12, rbx
end keymoat_leave_with_registers

  .hidden keymoat_change_rights
function keymoat_change_rights
  read_rights
  and %edi, %eax
  or %esi, %eax
  write_rights
  ret
end keymoat_change_rights

  .section .rodata
  .long 0, 0

  .section .data.rel.ro, "aw"
  .quad 0, 0

  .section .note.GNU-stack, "", @progbits
