// Branches copy the key, although none of them tests the counter of a loop around it.
#include "case.h"

struct ring {
  void (*multiply)(uint32_t *product, const uint32_t *factor);
};

static const uint32_t base[4] = {3, 5, 7, 11};

static void multiply(uint32_t *product, const uint32_t *factor) {
  for (int i = 0; i < 4; i++)
    product[i] = product[i] * factor[i] + i;
}

#define VARIANT(name, twist)                                                                       \
  static void name(uint32_t *product, const uint32_t *factor) {                                    \
    multiply(product, factor);                                                                     \
    product[0] += (twist);                                                                         \
  }
VARIANT(first, 1)
VARIANT(second, 2)
VARIANT(third, 3)
VARIANT(fourth, 4)

static void ring_multiply(const struct ring *ring, uint32_t *product) {
  ring->multiply(product, base);
}

static void power_step(uint32_t *product, int bit) {
  if (!bit)
    return;
  multiply(product, base);
}

static void spell(char *to, uint8_t byte, const char *set, const char *clear) {
  memcpy(to, byte & 1 ? set : clear, 2);
}

static int is_odd(const uint8_t *number) { return number[0] & 1; }

static void halve(uint8_t *number) {
  for (int i = 0; i < KEY_SIZE; i++)
    number[i] = number[i] >> 1 | (i + 1 < KEY_SIZE ? number[i + 1] << 7 : 0);
}

static void show(const void *data) { __asm__ volatile("" : : "r"(data)); }

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], rest[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  const struct ring rings[] = {{multiply}, {first}, {second}, {third}, {fourth}};
  uint32_t stepped[4] = {1, 1, 1, 1}; // expect: secret
  uint32_t halved[4] = {1, 1, 1, 1};  // expect: secret
  uint32_t in_ring[4] = {1, 1, 1, 1}; // expect: secret
  char spelt[2 * KEY_SIZE];           // expect: secret
  memcpy(rest, key, sizeof rest);
  for (int bit = 0; bit < 8 * KEY_SIZE; bit++) {
    power_step(stepped, key[bit / 8] >> bit % 8 & 1);
    if (is_odd(rest))
      multiply(halved, base);
    if (key[bit / 8] & 1 << bit % 8)
      ring_multiply(&rings[argc], in_ring);
    halve(rest);
  }
  for (size_t i = 0; i < KEY_SIZE; i++)
    spell(spelt + 2 * i, key[i], "up", "no");
  show(stepped), show(halved), show(in_ring), show(spelt);
  return finish(argv[2], key);
}
