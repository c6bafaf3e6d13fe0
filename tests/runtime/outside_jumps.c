// Outside code jumps out of a gate, and over one. The key closes, and the frames are taken back.
// status: 0
// plain status: 9
#include "misuse.h"
#include "outside.h"

static uint8_t *key;
static jmp_buf way_out;

static uint8_t throw_from_gate(uint8_t byte) {
  volatile uint8_t frame[8000];
  frame[byte] = byte;
  outside_throw();
  return frame[0];
}

static void attempt(void) {
  uint8_t large[100000];
  large[key[0]] = key[1];
  key[2] = throw_from_gate(large[0]);
}

int main(void) {
  key = new_key();
  for (volatile int i = 0; i < 1000; i++) {
    outside_try(attempt);
    CHECK(!is_readable(key));
  }
  if (!setjmp(way_out))
    outside_jump(key, way_out);
  CHECK(!is_readable(key));
}
