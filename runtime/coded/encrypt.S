// The encrypting codec. A word is stored XORed with a *pad*: half of the AES-128 encryption of its
// nonce and its address. The nonce comes from a counter, and is fresh for each store.
//
// ymm8 to ymm12 hold two round keys each. ymm13 has the counter, and in its upper half the last
// round key. xmm14 and xmm15 are scratch. No macro changes a flag.

#include "layout.h"

#include <asm/unistd.h>

#define CODEC_REGISTER ENCRYPT_REGISTER

  .section .rodata
  .p2align 5
.Lkeymoat_one:
  .quad 1, 0, 0, 0
.Lkeymoat_next_word:
  .quad 0, 8

.macro keymoat_round instruction, key, blocks:vararg
  .irp block, \blocks
  \instruction \key, \block, \block
  .endr
.endm

// It enciphers `blocks` in place.
.macro keymoat_cipher name, blocks:vararg
  .type \name, @function
  .p2align 6
\name:
  keymoat_round vpxor, %xmm8, \blocks
  .irp number, 8, 9, 10, 11, 12
  .if \number > 8
  keymoat_round vaesenc, %xmm\number, \blocks
  .endif
  vextracti128 $1, %ymm\number, %xmm15
  keymoat_round vaesenc, %xmm15, \blocks
  .endr
  vextracti128 $1, %ymm13, %xmm15
  keymoat_round vaesenclast, %xmm15, \blocks
  ret
  .size \name, . - \name
.endm

  .text
keymoat_cipher keymoat_encipher, %xmm14
keymoat_cipher keymoat_encipher_two, %xmm14, %xmm7

// Turns the nonces of two words into their pads. It changes xmm7.
.macro keymoat_two_pads nonces, at
  vmovq \at, %xmm15
  vpbroadcastq %xmm15, %xmm15
  vpaddq .Lkeymoat_next_word(%rip), %xmm15, %xmm15
  vpunpcklqdq %xmm15, \nonces, %xmm14
  vpunpckhqdq %xmm15, \nonces, %xmm7
  call keymoat_encipher_two
  vpunpcklqdq %xmm7, %xmm14, \nonces
.endm

.macro keymoat_count
  vpaddq .Lkeymoat_one(%rip), %ymm13, %ymm13
.endm

// These leave the pad of a frame's slot in xmm14.
.macro keymoat_pad_for nonce, at, base
  vmovq %rax, %xmm15
  lea \at(\base), %rax
  vpinsrq $1, %rax, \nonce, %xmm14
  vmovq %xmm15, %rax
  call keymoat_encipher
.endm

.macro keymoat_new_pad at, base
  keymoat_count
  vmovq %xmm13, %gs:\at(\base)
  keymoat_pad_for %xmm13, \at, \base
.endm

.macro keymoat_old_pad at, base
  vmovq %gs:\at(\base), %xmm14
  keymoat_pad_for %xmm14, \at, \base
.endm

.macro keymoat_store_padded value, at, base
  vpxor \value, %xmm14, %xmm14
  vmovq %xmm14, \at(\base)
.endm

// For the slots of a frame: from and to a general register, the low word of a vector, or all of it.

.macro keymoat_put register, at, base
  keymoat_new_pad \at, \base
  vmovq \register, %xmm15
  keymoat_store_padded %xmm15, \at, \base
.endm

.macro keymoat_put_low number, at, base
  keymoat_new_pad \at, \base
  keymoat_store_padded %xmm\number, \at, \base
.endm

.macro keymoat_put_lane lane, number, at, base
  keymoat_new_pad \at+8*\lane, \base
  vpermq $\lane, %ymm\number, %ymm15
  keymoat_store_padded %xmm15, \at+8*\lane, \base
.endm

.macro keymoat_put_xmm number, at, base
  keymoat_put_low \number, \at, \base
  keymoat_put_lane 1, \number, \at, \base
.endm

.macro keymoat_put_ymm number, at, base
  keymoat_put_xmm \number, \at, \base
  keymoat_put_lane 2, \number, \at, \base
  keymoat_put_lane 3, \number, \at, \base
.endm

.macro keymoat_get_low number, at, base
  keymoat_old_pad \at, \base
  vmovq \at(\base), %xmm15
  vpxor %xmm15, %xmm14, %xmm\number
.endm

.macro keymoat_get_changing_flags register, at, base
  keymoat_get \register, \at, \base
.endm

.macro keymoat_get_lane lane, number, at, base
  keymoat_get_low 14, \at+8*\lane, \base
  vpbroadcastq %xmm14, %ymm14
  vpblendd $(3<<(2*\lane)), %ymm14, %ymm\number, %ymm\number
.endm

.macro keymoat_get_xmm number, at, base
  keymoat_get_low \number, \at, \base
  keymoat_get_lane 1, \number, \at, \base
.endm

.macro keymoat_get_ymm number, at, base
  keymoat_get_xmm \number, \at, \base
  keymoat_get_lane 2, \number, \at, \base
  keymoat_get_lane 3, \number, \at, \base
.endm

// For crossings.inc. rdi has the thread's coder, from FS.

// Another thread could install a handler for any signal that rax lets in.
.macro keymoat_choose_signals
  mov __libc_single_threaded@GOTPCREL(%rip), %rcx
  cmpb $1, (%rcx)
  sbb %rcx, %rcx
  or %rcx, %rax
.endm

.macro keymoat_next_round_key constant
  vaeskeygenassist $\constant, %xmm0, %xmm1
  vpshufd $0xff, %xmm1, %xmm1
  vpslldq $4, %xmm0, %xmm2
  vpxor %xmm2, %xmm0, %xmm0
  vpslldq $8, %xmm0, %xmm2
  vpxor %xmm2, %xmm0, %xmm0
  vpxor %xmm1, %xmm0, %xmm0
.endm

.macro keymoat_two_round_keys number, first, second
  vmovdqa %xmm0, %xmm\number
  keymoat_next_round_key \first
  vinserti128 $1, %xmm0, %ymm\number, %ymm\number
  keymoat_next_round_key \second
.endm

// Leaves what the key makes of zeros in rax.
.macro keymoat_test_key
  mov __keymoat_coding@GOTPCREL(%rip), %r10
  vpxor %xmm14, %xmm14, %xmm14
  call keymoat_encipher
  vmovq %xmm14, %rax
  cmp CODING_CHECK(%r10), %rax
.endm

// It tries twice, since another thread may be moving a descriptor.
  .type keymoat_fetch_key, @function
keymoat_fetch_key:
  mov $2, %r8d
1:
  mov __keymoat_coding@GOTPCREL(%rip), %r10
  xor %esi, %esi
  mov $1, %edx  // SEEK_CUR
  .irp half, 0, 1
  mov CODING_DESCRIPTORS+4*\half(%r10), %edi
  mov $__NR_lseek, %eax
  syscall
  vpinsrq $\half, %rax, %xmm0, %xmm0
  .endr
  keymoat_two_round_keys 8, 0x01, 0x02
  keymoat_two_round_keys 9, 0x04, 0x08
  keymoat_two_round_keys 10, 0x10, 0x20
  keymoat_two_round_keys 11, 0x40, 0x80
  keymoat_two_round_keys 12, 0x1b, 0x36
  vinserti128 $1, %xmm0, %ymm13, %ymm13
  keymoat_test_key
  je 3f
  cmpq $0, CODING_CHECK(%r10)
  je 2f
  dec %r8d
  jnz 1b
  vzeroall
  and $-16, %rsp
  call *__keymoat_lose_key@GOTPCREL(%rip)
2:
  mov %rax, CODING_CHECK(%r10)
3:
  mov __keymoat_coder@gottpoff(%rip), %rdi
  ret
  .size keymoat_fetch_key, . - keymoat_fetch_key

.macro keymoat_load_state
  mov __keymoat_thread@gottpoff(%rip), %rax
  mov %fs:THREAD_STACKS(%rax), %rax
  mov STACKS_OPENS(%rax), %rax
  not %rax
  mov __keymoat_coding@GOTPCREL(%rip), %r10
  and CODING_CLOSABLE(%r10), %rax
  mov %rax, %fs:CODER_CLOSED(%rdi)
  vmovq %fs:CODER_STATE(%rdi), %xmm15
  vpblendd $0x0f, %ymm15, %ymm13, %ymm13
.endm

.macro keymoat_load_codec
  call keymoat_fetch_key
  keymoat_load_state
.endm

.macro keymoat_keep_codec
  keymoat_test_key
  je 1f
  call keymoat_fetch_key
1:
  keymoat_load_state
.endm

.macro keymoat_save_codec
  vmovq %xmm13, %fs:CODER_STATE(%rdi)
.endm

.macro keymoat_clear_data
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 14, 15
  vpxor %xmm\number, %xmm\number, %xmm\number
  .endr
.endm

.macro keymoat_clear_codec
  vzeroall
.endm

#include "crossings.inc"

// void (const void *address), for a read of another domain. It does not return.
keymoat_function keymoat_block_read
  .cfi_undefined %rip
  vzeroall
  .irp register, eax, ebx, ecx, edx, ebp, r8d, r9d, r10d, r11d, r12d, r13d, r14d, r15d
  xor %\register, %\register
  .endr
  mov (%rsp), %rsi
  and $-16, %rsp
  call *__keymoat_block_read@GOTPCREL(%rip)
keymoat_end keymoat_block_read
