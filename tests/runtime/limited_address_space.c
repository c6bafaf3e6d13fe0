// A program that limits its own address space can still map, allocate and enter its first gate.
// status: 0
// plain status: 9
#include <sys/mman.h>
#include <sys/resource.h>

#include "misuse.h"

int main(void) {
  enum { LIMIT = 256 << 20, SIZE = 16 << 20 };
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){LIMIT, LIMIT}) == 0);
  CHECK(mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  CHECK(mmap(NULL, LIMIT, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
  uint8_t *key = new_key(), *block = malloc(1 << 20);
  CHECK(block);
  memcpy(block, key, KEY_SIZE);
  CHECK(!is_readable(key) && !is_readable(block));
}
