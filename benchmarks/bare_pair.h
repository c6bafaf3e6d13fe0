// The baseline of the runtime's benchmarks: opening and closing a key, and nothing else.
#pragma once

static inline void bare_pairs(int count) {
  unsigned rights = 0;
  __asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "edx");
  for (int i = 0; i < count; i++) {
    __asm__ volatile("wrpkru" : : "a"(rights & ~(3U << 30)), "c"(0), "d"(0) : "memory");
    __asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
  }
}
