// The offsets by which assembly and instrumented code read the runtime's state. The headers check
// them.
#pragma once

#define SETTINGS_VECTORS 4
#define SETTINGS_VAULT_BITS 8
#define SETTINGS_SHELTER_BITS 12
#define SETTINGS_IS_SEALED 16

#define LABELS_KEY_BITS 0
#define LABEL_SHIFT 56
#define LABEL_BITS 6

#define PAGE_SHIFT 12
#define LEAF_SHIFT 32
#define LEAVES (1 << 15) // For addresses of 47 bits.

#define SPAN_START 0
#define SPAN_END 8

#define BLOCKS_HEAP 0
#define BLOCKS_RECORDS 16
#define BOUNDS_SIZE 0
#define BOUNDS_START 8

#define THREAD_STACKS 0

#define STACKS_PROTECTED_TOP 0
#define STACKS_ORDINARY_TOP 8
#define STACKS_BOTTOM 32
#define STACKS_SIZE 40
#define STACKS_FIRST_GATE 48
#define STACKS_LABEL 56
#define STACKS_OPENS 64
#define STACKS_OTHER_BITS 72
#define STACKS_STAYS_OPEN 76

#define VECTORS_SSE 0
#define VECTORS_AVX 1
#define VECTORS_AVX512 2

// The scope that a thread is in while a program lends the key to a library has this bit.
#define LENT_SCOPE 63

// Sealing.

#define SEALER_RETURN_ADDRESS 0
#define SEALER_MASK 8
#define SEALER_RETRY 16
#define SEALER_NUMBER 24
#define SEALER_TRAPS_CALLS 32
#define SEALER_HAS_PINS 33
#define SEALER_IS_SHELTERED 34

#define OWN_CALLS_SIZE 512
#define LANES 16
#define LANE_SIZE 8
// The flags of `clone` for a thread, with CLONE_PARENT_SETTID and CLONE_CHILD_CLEARTID.
#define BARE_THREAD 0x350f00

// Masked and encrypted memory. docs/architecture.md explains it.

#define CODEC_NONE 0
#define CODEC_MASK 1
#define CODEC_ENCRYPT 2
// The first of the vector registers that each keeps for itself.
#define MASK_REGISTER 12
#define ENCRYPT_REGISTER 8
#define CODEC_NOTE 0x4B4D0005

// An address that has these top bits is of coded memory.
#define DISTRICT_SHIFT 42
#define DISTRICT_NUMBER 16
// From a word to its nonce, this bit flips and the skew is added. In the district the bit is clear,
// so the GS segment does both. A CPU tells addresses apart by their low bits first: with no skew,
// it would take the two for each other, at five times the cost.
#define NONCE_BIT 43
#define NONCE_SKEW 0x15840

#define CODING_BLOCKED 0
#define CODING_DESCRIPTORS 8
#define CODING_CHECK 16
#define CODING_CLOSABLE 32

#define CODER_STATE 0
#define CODER_BLOCKED 32
#define CODER_MASK 40
#define CODER_ENTRY 48
#define CODER_TICKS 56
#define CODER_CLOSED 64

// Before a function that has a coded copy stand these 8 bytes, and the distance to that copy.
#define COPY_MARK 0x6465646f63a17c93

// What the rewriter knows of an access: whether its memory is coded,
#define CODED_NEVER 0
#define CODED_SELDOM 1
#define CODED_MAYBE 2
#define CODED_MOSTLY 3
#define CODED_NEAR 4 // Always, and GS reaches its nonce.
#define CODED_GLOBAL 5
// what another thread may be writing meanwhile,
#define SHARES_NOTHING 0
#define SHARES_NEIGHBOURS 1
#define SHARES_ITSELF 2
// and its address modulo 8, or else this.
#define ANY_OFFSET 8

// What outside code does with an argument, in the order of `staged_argument`'s words.
#define USE_IGNORES 0
#define USE_UNKNOWN 1
#define USE_READS 2
#define USE_UPDATES 3
#define USE_FILLS 4
#define USE_RECEIVES 5
#define USE_PRINTS 6
#define USE_KEEPS 7
#define USE_ENDS 8

#define MEASURE_BYTES 0
#define MEASURE_ARGUMENT 1
#define MEASURE_ITEMS 2
#define MEASURE_TEXT 3
