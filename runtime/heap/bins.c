#include "bins.h"

#include <sys/auxv.h>
#include <sys/rseq.h>

// From Linux 6.3, a process's running threads are numbered from 0. That needs fewer bins than the
// CPUs' own numbers do. The headers of older kernels have no names for these.
enum { RSEQ_SIZE_TAG = 27, DENSE_NUMBER_OFFSET = 24 };

// Two fields of glibc's `struct rseq`, as offsets from the thread pointer.
HOT_DATA static ptrdiff_t number_field, sequence_field;

void keymoat_start_bins(void) {
  const bool is_dense = __rseq_size && getauxval(RSEQ_SIZE_TAG) > DENSE_NUMBER_OFFSET;
  const ptrdiff_t number = is_dense ? DENSE_NUMBER_OFFSET : offsetof(struct rseq, cpu_id);
  number_field = __rseq_offset + number;
  sequence_field = __rseq_offset + (ptrdiff_t)offsetof(struct rseq, rseq_cs);
}

INLINED uint32_t keymoat_present_cpu(void) {
  uint32_t number = 0;
  __asm__ volatile("mov %%fs:(%1), %0" : "=r"(number) : "r"(number_field));
  return number;
}

struct state {
  uint8_t count;
  uint32_t block;
};

// Changes a bin's count and one of its places, unless they or the thread's CPU have changed. A
// sequence that is broken off does not start again, or a debugger could never step through it.
INLINED static bool change(struct bin *bin, _Atomic(uint32_t) *place, uint32_t cpu,
                           struct state old, struct state new) {
  uint64_t is_done = 0;
  __asm__ volatile(
      ".pushsection .data.rel.ro, \"aw\"\n"
      ".p2align 5\n"
      "4: .quad 0, 1f, 2f - 1f, 3f\n" // A `struct rseq_cs`.
      ".popsection\n"
      "lea 4b(%%rip), %[is_done]\n"
      "mov %[is_done], %%fs:(%[sequence])\n"
      "1: cmp %[cpu], %%fs:(%[number])\n"
      "jne 2f\n"
      "cmp %[old_count], %[count]\n"
      "jne 2f\n"
      "cmp %[old_block], %[block]\n"
      "jne 2f\n"
      "mov %[new_block], %[block]\n"
      "mov %[new_count], %[count]\n"
      "2: sete %b[is_done]\n"
      "nopl %c[signature](%%rax)\n"
      "3: movq $0, %%fs:(%[sequence])"
      : [is_done] "=&r"(is_done), [count] "+m"(bin->count), [block] "+m"(*place)
      : [sequence] "r"(sequence_field), [number] "r"(number_field), [cpu] "r"(cpu),
        [old_count] "r"(old.count), [old_block] "r"(old.block), [new_count] "r"(new.count),
        [new_block] "r"(new.block), [signature] "i"(RSEQ_SIG)
      : "cc", "memory");
  return is_done & 1; // The address that it had before is even.
}

INLINED bool keymoat_take_from_bin(struct bin *bin, uint32_t cpu, uint32_t *block) {
  const uint8_t count = bin->count;
  if (!count)
    return false;
  _Atomic(uint32_t) *last = &bin->blocks[count - 1];
  *block = *last;
  return change(bin, last, cpu, (struct state){count, *block}, (struct state){count - 1, *block});
}

INLINED bool keymoat_add_to_bin(struct bin *bin, uint32_t cpu, uint32_t block) {
  const uint8_t count = bin->count;
  if (count == bin->room)
    return false;
  _Atomic(uint32_t) *next = &bin->blocks[count];
  return change(bin, next, cpu, (struct state){count, *next}, (struct state){count + 1, block});
}
