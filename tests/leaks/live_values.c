// Secret scalars of every kind stay live across closed code, around loops and through a switch.
#include "case.h"

static unsigned __int128 widen(uint64_t high, uint64_t low) {
  return (unsigned __int128)high << 64 | low;
}

int main(int argc, char **argv) {
  uint64_t key[4], derived[4];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  uint64_t sum = key[0] * 3;
  const double real = (double)key[1];
  const long double extended = (long double)key[2] + 1;
  const unsigned __int128 wide = widen(key[3], sum) * 5;
  for (int round = 0; round < 3; round++) {
    checkpoint();
    switch (sum % 3) { // expect: declassified verdict
    case 0:
      sum += key[1];
      break;
    case 1:
      sum ^= key[2];
      break;
    default:
      sum = ~sum;
    }
  }
  checkpoint();
  derived[0] = sum, derived[1] = real / 2, derived[2] = extended / 2, derived[3] = wide >> 30;
  return finish(argv[2], derived);
}
