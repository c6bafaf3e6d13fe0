// The offsets by which gates.S reads the runtime's state. runtime.h checks them.
#pragma once

#define SETTINGS_KEY_BITS 0
#define SETTINGS_VECTORS 4

#define THREAD_PROTECTED_TOP 0
#define THREAD_ORDINARY_TOP 8
#define THREAD_STACK 24
#define THREAD_STACK_SIZE 32
#define THREAD_STAYS_OPEN 40

#define VECTORS_SSE 0
#define VECTORS_AVX 1
#define VECTORS_AVX512 2
