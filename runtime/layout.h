// The offsets by which assembly and instrumented code read the runtime's state. The headers check
// them.
#pragma once

#define SETTINGS_VECTORS 4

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
