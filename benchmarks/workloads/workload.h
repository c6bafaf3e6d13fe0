// What the workloads share. Each reads a count from stdin, runs its operation that often, and
// answers with the nanoseconds that this took, until stdin ends.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static inline void require(long condition) {
  if (!condition)
    abort();
}

static inline long nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int serve_samples(void (*operation)(void)) {
  for (char line[32]; fgets(line, sizeof line, stdin);) {
    const long start = nanoseconds();
    for (long count = strtol(line, NULL, 10); count > 0; count--)
      operation();
    require(printf("%ld\n", nanoseconds() - start) > 0 && fflush(stdout) == 0);
  }
  return 0;
}

struct operation {
  const char *name;
  void (*run)(void);
};

// The last of `all` has no name.
static inline int serve_one_of(const struct operation *all, const char *name) {
  while (all->name && strcmp(all->name, name) != 0)
    all++;
  require(all->name != NULL);
  return serve_samples(all->run);
}
