// The masking codec. A word is stored XORed with its nonce, which is fresh for each store. So both
// of the blocks that a store changes get 64 bits that they have never had.
//
// xmm12 and xmm13 take turns to give the nonces. Each goes through a round of AES for the next, and
// started at random. xmm14 and xmm15 are scratch. No macro changes a flag, unless its name says so.

#include "layout.h"

#define CODEC_REGISTER MASK_REGISTER

  .section .rodata
  .p2align 4
.Lkeymoat_round_key:  // The first digits of pi. It only keeps the state from being symmetric.
  .quad 0x243f6a8885a308d3, 0x13198a2e03707344

.set .Lkeymoat_turn, 0
.macro keymoat_with_nonce action, operands:vararg
  .set .Lkeymoat_turn, 1 - .Lkeymoat_turn
  .if .Lkeymoat_turn
  vaesenc .Lkeymoat_round_key(%rip), %xmm12, %xmm12
  \action %xmm12, \operands
  .else
  vaesenc .Lkeymoat_round_key(%rip), %xmm13, %xmm13
  \action %xmm13, \operands
  .endif
.endm

.macro keymoat_store_masked nonce, move, value, at, base
  vpxor \nonce, \value, %xmm15
  \move %xmm15, \at(\base)
  \move \nonce, %gs:\at(\base)
.endm

// For the slots of a frame: from and to a general register, the low word of a vector, or all of it.

.macro keymoat_put register, at, base
  vmovq \register, %xmm14
  keymoat_put_low 14, \at, \base
.endm

.macro keymoat_put_low number, at, base
  keymoat_with_nonce keymoat_store_masked, vmovq, %xmm\number, \at, \base
.endm

.macro keymoat_put_xmm number, at, base
  keymoat_with_nonce keymoat_store_masked, vmovdqu, %xmm\number, \at, \base
.endm

.macro keymoat_put_ymm number, at, base
  keymoat_put_xmm \number, \at, \base
  vextractf128 $1, %ymm\number, %xmm14
  keymoat_put_xmm 14, \at+16, \base
.endm

.macro keymoat_get_changing_flags register, at, base
  mov \at(\base), \register
  xor %gs:\at(\base), \register
.endm

.macro keymoat_get_low number, at, base
  vmovq \at(\base), %xmm\number
  vmovq %gs:\at(\base), %xmm15
  vpxor %xmm15, %xmm\number, %xmm\number
.endm

.macro keymoat_get_xmm number, at, base
  vmovdqu \at(\base), %xmm\number
  vpxor %gs:\at(\base), %xmm\number, %xmm\number
.endm

.macro keymoat_get_ymm number, at, base
  keymoat_get_xmm \number, \at, \base
  keymoat_get_xmm 14, \at+16, \base
  vinsertf128 $1, %xmm14, %ymm\number, %ymm\number
.endm

// For crossings.inc. rdi has the thread's coder, from FS.

.macro keymoat_choose_signals
.endm

.macro keymoat_load_codec
  vmovdqu %fs:CODER_STATE(%rdi), %xmm12
  vmovdqu %fs:CODER_STATE+16(%rdi), %xmm13
.endm

.macro keymoat_keep_codec
  keymoat_load_codec
.endm

.macro keymoat_save_codec
  vmovdqu %xmm12, %fs:CODER_STATE(%rdi)
  vmovdqu %xmm13, %fs:CODER_STATE+16(%rdi)
.endm

.macro keymoat_clear_data
  .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 14, 15
  vpxor %xmm\number, %xmm\number, %xmm\number
  .endr
  vzeroupper
.endm

.macro keymoat_clear_codec
.endm

#include "crossings.inc"
