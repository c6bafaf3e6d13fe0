// The offsets by which gates.S reads the runtime's state. runtime.h checks them.
#pragma once

#define SETTINGS_KEY_BITS 0
#define SETTINGS_OTHER_BITS 4
#define SETTINGS_VECTORS 8

#define THREAD_STACKS 0

#define STACKS_PROTECTED_TOP 0
#define STACKS_ORDINARY_TOP 8
#define STACKS_BOTTOM 32
#define STACKS_SIZE 40
#define STACKS_FIRST_GATE 48
#define STACKS_STAYS_OPEN 56

#define VECTORS_SSE 0
#define VECTORS_AVX 1
#define VECTORS_AVX512 2
