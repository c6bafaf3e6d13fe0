// A seeded walk over the allocator: blocks keep their content, come back wiped, and fail cleanly.
// status: 0
// plain status: 9
#include <errno.h>
#include <malloc.h>

#include "misuse.h"

enum { SLOTS = 32 };

static int all_are(const uint8_t *block, size_t size, uint8_t byte) {
  for (size_t i = 0; i < size; i++)
    if (block[i] != byte)
      return 0;
  return 1;
}

static uint8_t *resize(uint8_t *block, size_t size) {
  block = realloc(block, size);
#pragma tainter cryptotag(block)
  return block;
}

// Neighbours keep their bytes, and the next block of the size has none of the last one's.
static void wipe_every_size(void) {
  for (size_t size = 1; size < 1100; size += size < 300 ? 1 : 16) {
    uint8_t *row[3];
    for (int at = 0; at < 3; at++)
      row[at] = resize(NULL, size);
    const size_t whole = malloc_usable_size(row[1]);
    for (int at = 0; at < 3; at++) {
      CHECK(!is_readable(row[at]) && all_are(row[at], whole, 0));
      memset(row[at], 7, whole);
    }
    free(row[1]);
    row[1] = resize(NULL, size);
    for (int at = 0; at < 3; at++) {
      CHECK(all_are(row[at], whole, at == 1 ? 0 : 7));
      free(row[at]);
    }
  }
}

int main(int argc, char **argv) {
  uint8_t *blocks[SLOTS] = {0};
  size_t sizes[SLOTS] = {0};
  uint64_t seed = 1;
  for (int step = 0; step < 1000; step++) {
    seed = seed * 6364136223846793005 + 1442695040888963407;
    const int at = (seed >> 59) % SLOTS;
    const size_t size = 1 + (seed >> 32) % (step % 8 ? 300 : 40000),
                 kept = size < sizes[at] ? size : sizes[at];
    blocks[at] = resize(blocks[at], size);
    CHECK(!is_readable(blocks[at]) && (uintptr_t)blocks[at] % 16 == 0);
    CHECK(malloc_usable_size(blocks[at]) >= size && all_are(blocks[at], kept, at + 1));
    CHECK(sizes[at] || all_are(blocks[at], size, 0));
    memset(blocks[at], at + 1, sizes[at] = size);
    if ((seed >> 20) % 3 == 0) {
      free((void *)forge(blocks[at])); // As code that was not instrumented would.
      blocks[at] = NULL, sizes[at] = 0;
    }
  }
  wipe_every_size();
  CHECK(!resize(NULL, SIZE_MAX / argc) && errno == ENOMEM);
  uint8_t *huge = calloc(SIZE_MAX / 2 / argc, 4), *ordinary = strdup(argv[0]);
#pragma tainter cryptotag(huge)
  CHECK(!huge && is_readable(ordinary));
  free(ordinary);
}
