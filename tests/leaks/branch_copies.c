// Each buffer is a copy of the key that only control flow has made.
#include "case.h"

static int is_set(const uint8_t *bytes, int bit) {
  if (bytes[bit >> 3] >> (bit & 7) & 1)
    return 1;
  return 0;
}

static void report_bit(const uint8_t *bytes, int bit, int *answer) {
  if (is_set(bytes, bit))
    *answer = 1;
  else
    *answer = 0;
}

static int multiply(uint32_t *product, const uint32_t *factor) {
  for (int i = 0; i < 4; i++)
    product[i] = product[i] * factor[i] + i;
  return factor[0] != 0;
}

static uint8_t mirrored(uint8_t byte) {
  uint8_t mirror = 0;
  if (byte & 1)
    mirror |= 8;
  if (byte & 2)
    mirror |= 4;
  if (byte & 4)
    mirror |= 2;
  if (byte & 8)
    mirror |= 1;
  return mirror;
}

static void show(const void *data) { __asm__ volatile("" : : "r"(data)); }

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  static const uint32_t base[4] = {3, 5, 7, 11};
  uint8_t reversed[KEY_SIZE] = {0}; // expect: secret
  uint8_t digits[KEY_SIZE];         // expect: secret
  uint8_t places[KEY_SIZE];         // expect: secret
  uint8_t mirrors[KEY_SIZE];        // expect: secret
  uint32_t power[4] = {1, 1, 1, 1}; // expect: secret
  static uint64_t packed;           // expect: secret
  static uint64_t doubled;          // expect: secret
  uint64_t word = 0, sum = 0;
  for (int bit = 0; bit < 8 * KEY_SIZE; bit++) {
    if (key[bit / 8] & 1 << bit % 8)
      reversed[KEY_SIZE - 1 - bit / 8] ^= 1 << bit % 8;
    if (is_set(key, bit) && !multiply(power, base))
      return 1;
    int answer;
    report_bit(key, bit, &answer);
    word = word << 1 | answer;
    sum *= 2;
    if (is_set(key, bit))
      sum++;
  }
  packed = word, doubled = sum;
  for (int i = 0; i < KEY_SIZE; i++) {
    digits[i] = "01"[is_set(key, i)];
    int place = 0;
    while (place != key[i])
      place++;
    places[i] = place;
    mirrors[i] = mirrored(key[i]);
  }
  const void *copies[] = {digits, places, mirrors, power, &packed, &doubled};
  for (int i = 0; i < 6; i++)
    show(copies[i]);
  return finish(argv[2], reversed);
}
