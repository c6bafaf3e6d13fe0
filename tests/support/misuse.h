// What the programs in tests/runtime share. Each states how it must end, in `// status:` and
// `// stderr:` lines.
#pragma once

#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

enum { KEY_SIZE = 32 };

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d\n", __LINE__), exit(9)))

// The same address, as an attacker's input would give it: the analysis knows nothing about it.
static inline volatile uint8_t *forge(const void *pointer) {
  char text[32];
  snprintf(text, sizeof text, "%lx", (unsigned long)pointer);
  return (volatile uint8_t *)strtoul(text, NULL, 16);
}

// Whether closed code can read there. The kernel fails instead of faulting.
static inline int is_readable(const void *pointer) {
  int ends[2];
  CHECK(pipe(ends) == 0);
  const int result = write(ends[1], (const void *)forge(pointer), 1) == 1;
  close(ends[0]), close(ends[1]);
  return result;
}

static inline uint8_t *new_key(void) {
  uint8_t *key = malloc(KEY_SIZE);
#pragma tainter cryptotag(key)
  CHECK(getrandom(key, KEY_SIZE, 0) == KEY_SIZE);
  return key;
}

// Whether the mapping there has this flag in /proc/self/smaps: "lo" is locked, and "dd" not dumped.
static inline int has_flag(const void *pointer, const char *flag) {
  const uintptr_t address = (uintptr_t)forge(pointer);
  FILE *maps = fopen("/proc/self/smaps", "r");
  char line[512];
  uintptr_t start = 0, end = 0, first = 0, last = 0;
  int has_it = 0;
  while (start <= address && fgets(line, sizeof line, maps))
    if (sscanf(line, "%lx-%lx", &first, &last) == 2)
      start = first, end = last;
    else if (address < end && strncmp(line, "VmFlags:", 8) == 0)
      has_it = strstr(line + 8, flag) != NULL;
  fclose(maps);
  return has_it;
}

static inline long kib_in(const char *path, const char *field) {
  char text[8192] = {0};
  const int file = open(path, O_RDONLY);
  CHECK(read(file, text, sizeof text - 1) > 0 && close(file) == 0);
  return atol(strstr(text, field) + strlen(field) + 1);
}

// A field of /proc/self/status, such as "VmSize", in KiB.
static inline long kib_of(const char *field) { return kib_in("/proc/self/status", field); }

// From the page tables: the kernel adds each thread's pages to VmRSS late, in batches.
static inline long resident_kib(void) { return kib_in("/proc/self/smaps_rollup", "Rss"); }

#ifdef _GNU_SOURCE
// So do the threads that are started afterwards.
static inline void stay_on_this_cpu(void) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}
#endif

// Under mprotect a gate costs system calls, and under emulation everything is slow.
static inline int scaled(int count) { return getenv("KEYMOAT_TEST_SLOW") ? count / 10 : count; }
