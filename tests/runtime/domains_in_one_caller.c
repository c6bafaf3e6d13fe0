// Code that uses one domain after another never has both open: not in a row, in a loop, through a
// table of functions, nor after a jump out of a gate.
// status: 0
// plain status: 9
#include "labels.h"

static uint8_t *red, *blue;
static uintptr_t red_address, blue_address;
static int wrong;

static void use_red(void) { wrong += outside_can_read(red, blue_address); }
static void use_blue(void) { wrong += outside_can_read(blue, red_address); }

static void use_each(void) {
  red[0] += red[1];
  use_blue();
  use_red();
  blue[0] += blue[1];
  for (int i = 0; i < 3; i++)
    use_red(), use_blue();
}

int main(int argc, char **argv) {
  red = malloc(KEY_SIZE), blue = malloc(KEY_SIZE);
#pragma tainter cryptotag(red, red)
#pragma tainter cryptotag(blue, blue)
  FILL(red), FILL(blue);
  red_address = (uintptr_t)forge(red), blue_address = (uintptr_t)forge(blue);
  use_each();
  void (*const table[])(void) = {use_red, use_blue};
  for (int i = argc; i < 5; i++)
    table[i % 2]();
  static jmp_buf place;
  if (!setjmp(place))
    outside_jump(red, place);
  use_blue();
  CHECK(!wrong);
}
