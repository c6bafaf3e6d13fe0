// What guards ask on hot paths. A crossing to the runtime would cost more than the answer.

#include "versions.h"

// A field of the thread's current stacks.
#define OF_STACKS(field, result)                                                                   \
  __asm__ volatile("mov __keymoat_thread@gottpoff(%%rip), %q0; mov %%fs:%c1(%q0), %q0;"            \
                   "mov %c2(%q0), %0"                                                              \
                   : "=r"(result)                                                                  \
                   : "i"(THREAD_STACKS), "i"(STACKS_##field))

// Whether the reverse gate does nothing.
int SUPPORT(stays_open)(void) {
  uint32_t calls = 0;
  OF_STACKS(STAYS_OPEN, calls);
  return calls > 0;
}

// Whether a gate for `label` would do nothing.
int SUPPORT(has_opened)(keymoat_label label) {
  word opens = 0;
  OF_STACKS(OPENS, opens);
  return opens >> (label >> LABEL_SHIFT) & 1;
}

// At the start of a page, a pointer may lie just past its buffer. The runtime sees to that.
INLINE bool starts_page(const void *address) { return !((uintptr_t)address & LAST_IN_PAGE); }

KEYMOAT_QUESTION int VERSION(is_protected)(const void *address) {
  const word entry = entry_in_page_map(address);
  if (!entry)
    return address && starts_page(address) ? __keymoat_is_protected(address) : 0;
  return SUPPORT(has_opened)((entry - 1) << LABEL_SHIFT) ? -1 : (int)entry;
}

KEYMOAT_QUESTION keymoat_label VERSION(widen)(keymoat_label label, const void *witness) {
  const word entry = entry_in_page_map(witness);
  const keymoat_label other = entry ? (entry - 1) << LABEL_SHIFT : 0;
  if ((!entry && witness && starts_page(witness)) || (label && other && label != other))
    return __keymoat_widen(label, witness);
  return label | other;
}
