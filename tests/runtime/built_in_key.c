// A key that is compiled in is readable nowhere: not in its initialiser, nor folded into code.
// status: 0
// plain status: 1
#define _GNU_SOURCE
#include "misuse.h"

static const uint64_t master[2] = {0x1122334455667788, 0x99aabbccddeeff01};
#pragma tainter cryptotag(master)

static int is_piece(uint64_t word) {
  volatile uint64_t inverse = ~word;
  return inverse == ~0x1122334455667788UL || inverse == ~0x0f1e2d3c4b5a6978UL;
}

int main(int argc, char **argv) {
  uint64_t local[2] = {0x0f1e2d3c4b5a6978, 0x8796a5b4c3d2e1f0}, tag = 0;
#pragma tainter cryptotag(local)
#pragma tainter publictag(tag)
  tag = (master[0] * argc ^ local[0] * argc) + master[argc] * local[argc];
  CHECK(tag == (0x1122334455667788 ^ 0x0f1e2d3c4b5a6978) + 0x99aabbccddeeff01 * 0x8796a5b4c3d2e1f0);

  FILE *maps = fopen("/proc/self/maps", "r");
  char line[512];
  while (fgets(line, sizeof line, maps)) {
    char *rest = line;
    const char *start = (char *)strtoul(rest, &rest, 16), *end = (char *)strtoul(rest + 1, NULL, 16);
    if (strstr(line, "/program") && is_readable(start))
      for (const char *at = start; at + 8 <= end; at++)
        if (is_piece(*(const __attribute__((aligned(1))) uint64_t *)at))
          return 1;
  }
}
