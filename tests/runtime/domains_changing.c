// A gate of another domain than the last one passes on all six arguments and its result. One that
// is entered during a reverse gate leaves the outer gate as it was.
// flags: --keymoat-analysis=modular --keymoat-rules=@domains_changing.dl
// status: 0
// plain status: 9
#include "labels.h"

static uint8_t *red, *blue;
static uintptr_t red_address, blue_address;

#define DIGITS(name, key, other)                                                                   \
  __attribute__((noinline)) static long name(long a, long b, long c, long d, long e, long f) {     \
    for (int i = 0; i < KEY_SIZE; i++)                                                             \
      (key)[i] += (key)[(i + 1) % KEY_SIZE];                                                       \
    const long seen = outside_can_read(key, other);                                                \
    return (((((seen * 10 + a) * 10 + b) * 10 + c) * 10 + d) * 10 + e) * 10 + f;                   \
  }
DIGITS(in_red, red, blue_address)
DIGITS(in_blue, blue, red_address)

static void use_red_again(void) { CHECK(in_red(getpid() > 0, 2, 3, 4, 5, 6) == 123456); }

// The inner gate keeps the domain of the outer one.
static void use_blue_too(void) { CHECK(in_blue(getpid() > 0, 2, 3, 4, 5, 6) == 1123456); }

__attribute__((noinline)) static int around(void (*inner)(void)) { // expect: gate function
  for (int i = 0; i < 8 * KEY_SIZE; i++) {
    red[i % KEY_SIZE] += red[(i + 1) % KEY_SIZE] ^ red[(i + 2) % KEY_SIZE];
    if (i == KEY_SIZE)
      outside_try(inner);
  }
  return outside_can_read(red, blue_address);
}

int main(int argc, char **argv) {
  red = malloc(KEY_SIZE), blue = malloc(KEY_SIZE);
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
  FILL(red), FILL(blue);
  red_address = (uintptr_t)forge(red), blue_address = (uintptr_t)forge(blue);
  const long one = argc;
  for (int round = 0; round < 3; round++) {
    CHECK(in_red(one, one + 1, one + 2, one + 3, one + 4, one + 5) == 123456);
    CHECK(in_blue(one + 5, one + 4, one + 3, one + 2, one + 1, one) == 654321);
    CHECK(!around(use_red_again) && !around(use_blue_too));
    CHECK(!is_readable(red) && !is_readable(blue));
  }
}
