// Prints "NAME NANOSECONDS" for many short samples of each operation, in turn. runtime.py reads
// them.
#include <stdlib.h>
#include <time.h>

#include "abi.h"
#include "bare_pair.h"

enum { SAMPLES = 5001, REPEATS = 10000, BLOCK_SIZE = 64 };

static uint32_t nothing(void *unused) { return 0; }

static uint32_t bare_pair(void *unused) {
  bare_pairs(REPEATS);
  return 0;
}

static uint32_t gates(void *unused) {
  for (int i = 0; i < REPEATS; i++)
    __keymoat_enter(nothing, NULL, 0);
  return 0;
}

// glibc's own entry points, since the runtime stands in for `free`.
void *__libc_malloc(size_t size);
void __libc_free(void *block);

static uint32_t glibc_blocks(void *unused) {
  for (int i = 0; i < REPEATS; i++)
    __libc_free(__libc_malloc(BLOCK_SIZE));
  return 0;
}

static uint32_t protected_blocks(void *unused) {
  for (int i = 0; i < REPEATS; i++)
    __keymoat_free(__keymoat_malloc(BLOCK_SIZE));
  return 0;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void sample(const char *name, keymoat_body *body, int in_gate) {
  const double start = now();
  if (in_gate)
    __keymoat_enter(body, NULL, 0);
  else
    body(NULL);
  printf("%s %f\n", name, (now() - start) / REPEATS);
}

int main(void) {
  for (int i = 0; i < SAMPLES; i++) {
#ifndef WITHOUT_KEYS
    sample("pair", bare_pair, 0);
    sample("gate", gates, 0);
    sample("pair_again", bare_pair, 0);
    sample("nested", gates, 1);
#endif
    sample("glibc", glibc_blocks, 1);
    sample("protected", protected_blocks, 1);
  }
}
