// A gate with a domain of its own adds that of an argument, wherever that points: below or above all
// protected memory, between its parts, or just past the end of one.
// flags: --keymoat-analysis=modular
// status: 0
// plain status: 9
#include "labels.h"

#include <sys/mman.h>

enum { PAGE = 4096 };

static uint8_t *green, low[KEY_SIZE];

// NOLINTNEXTLINE(bugprone-easily-swappable-parameters)
static int sees(const uint8_t *end, uintptr_t address) { // expect: gate widened red
  for (int i = 0; i < KEY_SIZE; i++)
    green[i] += green[(i + 1) % KEY_SIZE] ^ end[i - KEY_SIZE];
  return outside_can_read(green, address);
}

#define NEW_PAGE() mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)

int main(void) {
  green = calloc(KEY_SIZE, 1);
  uint8_t *red = NEW_PAGE(), *blue = NEW_PAGE();
#pragma tainter cryptotag(green, green)
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
  uint8_t high[KEY_SIZE] = {0}, *between = NEW_PAGE();
  const uintptr_t at_red = (uintptr_t)forge(red), at_blue = (uintptr_t)forge(blue);
  for (int round = 0; round < 2; round++) {
    CHECK(!sees(low + KEY_SIZE, at_red) && !sees(high + KEY_SIZE, at_red));
    CHECK(!sees(between + KEY_SIZE, at_red));
    CHECK(sees(red + KEY_SIZE, at_red) && !sees(red + KEY_SIZE, at_blue));
    CHECK(sees(red + PAGE, at_red) && sees(blue + PAGE, at_blue) && !sees(blue + PAGE, at_red));
  }
}
