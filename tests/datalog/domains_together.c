// A copy cannot start a domain, and one struct cannot keep two apart.
// warns: 'pair' is tagged for the domain 'left', but holds a secret of 'right' too, so its code has both open
// warns: 'pair' is tagged for the domain 'right', but holds a secret of 'left' too, so its code has both open
// warns: 'master' is tagged for the domain 'old', but holds a secret of 'new' too, so its code has both open
// warns: 'copy' is tagged for the domain 'new', but holds a secret of 'old' too, so its code has both open
#include "case.h"

int main(int argc, char **argv) {
  struct {
    uint8_t left[KEY_SIZE], right[KEY_SIZE];
  } pair;                   // expect: meeting shared left right
  uint8_t master[KEY_SIZE]; // expect: secret old tagged, secret new origin
  uint8_t copy[KEY_SIZE];   // expect: secret old, secret new, no meeting derived
#pragma tainter cryptotag(pair.left, left)
#pragma tainter cryptotag(pair.right, right)
#pragma tainter cryptotag(master, old)
#pragma tainter cryptotag(copy, new)
  memcpy(copy, master, KEY_SIZE);

  // Two keys from one file share their origin, and nothing else.
  uint8_t file[2 * KEY_SIZE]; // expect: meeting shared one two
  uint8_t one[KEY_SIZE];      // expect: secret one, no secret two
  uint8_t two[KEY_SIZE];      // expect: secret two, no secret one
#pragma tainter cryptotag(one, one)
#pragma tainter cryptotag(two, two)
  load(argv[1], file, sizeof file);
  memcpy(one, file + argc, KEY_SIZE);
  memcpy(two, file + 2 * argc, KEY_SIZE);
}
