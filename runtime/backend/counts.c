// The `count` back end. A count may depend on a key, so no other back end keeps one.

#include "ways.h"

#include <string.h>
#include <sys/mman.h>

// Forked children share it, since a server's workers may end without their destructors.
static struct counts {
  atomic_size_t all, by_domain[MOST_DOMAINS];
} *counts;

void keymoat_start_counting(void) {
  counts = mmap(NULL, PAGE, READ_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (counts == MAP_FAILED)
    keymoat_die("cannot count gates");
}

void keymoat_count_gate(label_set opened) {
  if (!counts)
    return;
  counts->all++;
  uint64_t domains = 0;
  for (; opened; opened &= opened - 1)
    domains |= keymoat_labels.all[__builtin_ctzl(opened)].domains;
  for (; domains; domains &= domains - 1)
    counts->by_domain[__builtin_ctzl(domains)]++;
}

__attribute__((destructor)) static void report_gates(void) {
  char line[128];
  if (!counts || snprintf(line, sizeof line, "%zu gates", atomic_exchange(&counts->all, 0)) < 0)
    return;
  keymoat_say(line, NULL);
  for (unsigned i = 0; i < MOST_DOMAINS && keymoat_labels.domain_names[i]; i++) {
    const char *name = keymoat_labels.domain_names[i];
    if (snprintf(line, sizeof line, "%zu of them opened %.*s",
                 atomic_exchange(&counts->by_domain[i], 0), (int)strcspn(name, "@ "), name) > 0)
      keymoat_say(line, NULL);
  }
}
