// Random accesses of every width at every offset, on the heap, the stack and a global.
#include <stdatomic.h>

#include "case.h"

enum { SIZE = 96, ROUNDS = 4000 };

typedef uint8_t wide __attribute__((vector_size(32)));

static _Alignas(16) uint8_t global[SIZE] = {1, 2, 3};
static uint64_t chance = 88172645463325252;

static size_t below(size_t limit) {
  chance ^= chance << 13, chance ^= chance >> 7, chance ^= chance << 17;
  return chance % limit;
}

#define ADD(type)                                                                                  \
  {                                                                                                \
    typedef __typeof__(type) __attribute__((aligned(1), may_alias)) loose;                         \
    *(loose *)(to + below(SIZE - sizeof(type))) += *(loose *)(from + below(SIZE - sizeof(type)));  \
    break;                                                                                         \
  }

static void stir(uint8_t *to, uint8_t *from) {
  const size_t size = below(SIZE / 2), at = below(SIZE / 2), other = below(SIZE / 2);
  uint32_t expected = 0;
  switch (below(11)) {
  case 0:
    ADD(uint8_t)
  case 1:
    ADD(uint16_t)
  case 2:
    ADD(uint32_t)
  case 3:
    ADD(uint64_t)
  case 4:
    ADD(unsigned __int128)
  case 5:
    ADD(wide)
  case 6:
    memmove(to + at, from + other, size);
    break;
  case 7:
    memset(to + at, from[other], size / 8);
    break;
  case 8:
    atomic_fetch_add((_Atomic(uint16_t) *)to + at / 2, from[other]);
    break;
  case 9:
    while (!atomic_compare_exchange_strong((_Atomic(uint32_t) *)to + at / 4, &expected,
                                           expected * 3 + from[other])) {
    }
    break;
  default:
    to[at] += *(unsigned __int128 *)from / (1 + (unsigned __int128)from[other]) >> 40;
  }
}

int main(int argc, char **argv) {
  _Alignas(16) uint8_t local[SIZE] = {0};
  uint8_t *heap = calloc(1, SIZE), *all[] = {local, heap, global};
#pragma tainter cryptotag(local)
  load(argv[1], local, KEY_SIZE);
  for (int round = 0; round < ROUNDS; round++) {
    uint8_t *to = all[below(3)];
    stir(to, all[below(3)]);
  }
  for (int at = 0; at < SIZE; at++)
    local[at % KEY_SIZE] += heap[at] ^ global[at] ^ local[at];
  return finish(argv[2], local);
}
