// Free blocks of one size and label that a CPU has to hand. With bins for each thread, a server
// whose threads take turns would find all of its blocks cold.
//
// A thread changes a bin without a lock, in a restartable sequence, which the kernel breaks off if
// the thread is interrupted. Where glibc has registered none, there are no bins.
#pragma once

#include "base/base.h"

#pragma GCC visibility push(hidden)

enum { MOST_CPUS = 256, MOST_IN_A_BIN = 47 };

// It takes few lines of the CPU's cache.
struct bin {
  _Alignas(64) _Atomic(uint8_t) count;
  uint8_t room;
  uint16_t size;
  _Atomic(uint32_t) blocks[MOST_IN_A_BIN];
};

void keymoat_start_bins(void);
// A number that no other running thread has, or else at least MOST_CPUS.
uint32_t keymoat_present_cpu(void);
// These fail if the bin is empty or full, or if the thread has lost `cpu`, whose bin it is.
bool keymoat_take_from_bin(struct bin *bin, uint32_t cpu, uint32_t *block);
bool keymoat_add_to_bin(struct bin *bin, uint32_t cpu, uint32_t block);

#pragma GCC visibility pop
