// The `count` back end. A count may depend on a key, so no other back end keeps one.

#include "runtime.h"

#include <sys/mman.h>

// Forked children share it, since a server's workers may end without their destructors.
static atomic_size_t *gates;

void keymoat_start_counting(void) {
  gates = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (gates == MAP_FAILED)
    keymoat_die("cannot count gates");
}

void keymoat_count_gate(void) {
  if (gates)
    ++*gates;
}

__attribute__((destructor)) static void report_gates(void) {
  char count[32];
  if (gates && snprintf(count, sizeof count, "%zu", atomic_exchange(gates, 0)) > 0)
    keymoat_say(count, " gates", NULL);
}
