// Secrets in all that the compiler stores by itself: spills of both kinds of register, saved registers,
// arguments on the stack, a struct by value, and a variadic call.
#include <stdarg.h>

#include "case.h"

#define EACH(f)                                                                                    \
  f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11) f(12) f(13) f(14) f(15)
#define APART __attribute__((noinline))

typedef uint32_t vector __attribute__((vector_size(16)));
struct three {
  uint64_t words[3];
};

APART uint32_t scramble(uint32_t x) { return x * 0x2545f491 ^ x >> 7; }

APART uint32_t blend(uint32_t a, uint32_t b, uint32_t c, uint32_t d, uint32_t e, uint32_t f,
                     uint8_t g, uint64_t h, int constant) {
  return scramble(a ^ h >> 32) + scramble(b ^ g) * scramble(c + f) + (d ^ e) + constant;
}

APART uint32_t fold(struct three all) { return (all.words[0] += all.words[2]) >> 3; }

APART uint32_t add_up(int count, ...) {
  va_list more;
  va_start(more, count);
  uint32_t total = (uint32_t)va_arg(more, double);
  while (count--)
    total += va_arg(more, uint32_t);
  va_end(more);
  return total;
}

APART void watched(const uint32_t *key, uint32_t *text) {
#define START(i) uint32_t x##i = key[(i) % 8] * (2 * (i) + 3);
  EACH(START)
  vector lanes = {x0, x1, x2, x3};
  double real = x4 & 0xffff;
  for (int round = 0; round < 6; round++) {
    const uint32_t bit = key[0] >> round & 1;
    uint32_t sum = blend(x0, x2, x4, x6, x9, x11, bit, (uint64_t)x15 << 32, 5);
    sum += fold((struct three){{bit, x1, x3}}) + add_up(2, real, bit, x5) + lanes[text[0] % 4];
    lanes += sum & -bit, real += bit;
#define STIR(i) x##i += scramble(sum + (i)) & -bit;
    EACH(STIR)
  }
#define FINISH(i) text[i] ^= x##i;
  EACH(FINISH)
}

int main(int argc, char **argv) {
  uint32_t key[KEY_SIZE / 4], text[TEXT_SIZE / 4];
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  watched(key, text);
  emit(text, sizeof text);
}
