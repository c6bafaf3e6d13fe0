// A function that runs in a gate calls `setjmp`, and a jump comes back to it from deeper in there.
#include <setjmp.h>

#include "case.h"

static struct {
  uint8_t key[KEY_SIZE];
  jmp_buf place;
} both;

__attribute__((noinline)) static void dive(uint8_t *key, int depth) {
  key[depth] += key[depth + 1];
  if (depth == 5)
    longjmp(both.place, 1);
  dive(key, depth + 1);
  key[0] = 0;
}

__attribute__((noinline)) static void attempt(uint8_t *key) {
  volatile uint8_t kept = key[9];
  if (!setjmp(both.place))
    dive(key, 0);
  for (int at = 0; at < KEY_SIZE; at++)
    key[at] = key[at] * 3 + kept + key[(at + 1) % KEY_SIZE];
}

int main(int argc, char **argv) {
  uint8_t *key = both.key;
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  attempt(key);
  return finish(argv[2], key);
}
