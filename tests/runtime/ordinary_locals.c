// Inside a gate, a variable that closed code sees is on the ordinary stack, which every way out of
// its function leaves as it was. Closed code gets all its arguments.
// flags: --keymoat-analysis=modular --keymoat-rules=@ordinary_locals.dl
// status: 0
// plain status: 9
#include "misuse.h"

static uintptr_t last_place;

static long look(const long *variable, long a, long b, long c, long d, long e) {
  CHECK(is_readable(variable) && a == 1 && b == 2 && c == 3 && d == 4 && e == 5L << 40);
  last_place = (uintptr_t)forge(variable);
  return *variable;
}

static long layer(int rounds) {
  long count;
  if (rounds == 0)
    return 0;
  for (int i = 1;; i++) {
    count = i == 1 ? 1 : count + 1;
    if (look(&count, 1, 2, 3, 4, 5L << 40) == rounds)
      return count;
  }
}

static void work(uint8_t *key) {
  long own = 7;
  CHECK(layer(1) == 1);
  const uintptr_t first_place = last_place;
  for (int i = 0; i < 12; i++) {
    key[i] ^= key[i + 1];
    CHECK(layer(i % 4) == i % 4 && last_place == first_place);
  }
  CHECK(look(&own, 1, 2, 3, 4, 5L << 40) == 7 && last_place != first_place);
}

int main(void) {
  uint8_t *key = new_key();
  work(key);
  const uintptr_t first_place = last_place;
  CHECK(layer(0) == 0 && layer(3) == 3);
  work(key);
  CHECK(last_place == first_place && !is_readable(key));
}
