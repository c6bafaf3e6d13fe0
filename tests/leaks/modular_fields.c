// A struct that stays ordinary, and whose secret fields follow it through copies, wipes and `free`.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_fields.dl
// flags: --keymoat-tags=@modular_fields.toml
#include "case.h"

struct session {
  uint8_t *message;
  struct {
    uint8_t secret[KEY_SIZE];
    int uses;
  } inner;
  uint8_t spare[KEY_SIZE];
  uint8_t text[TEXT_SIZE];
};

static int is_zero(const uint8_t *bytes) {
  static const uint8_t zeros[KEY_SIZE];
  return memcmp(bytes, zeros, KEY_SIZE) == 0;
}

int main(int argc, char **argv) {
  struct session *first = calloc(1, sizeof *first), *second = malloc(sizeof *second);
  load(argv[1], first->inner.secret, KEY_SIZE);
  load(argv[2], first->text, TEXT_SIZE);
  memcpy(first->spare, first->inner.secret, KEY_SIZE);
  first->inner.uses = 1; // expect: no crypto
  struct session *third = malloc(sizeof *third);
  const size_t skipped = sizeof first->message;
  memcpy((char *)third + skipped, (char *)first + skipped, sizeof *first - skipped);
  *second = *third;
  memset(&first->inner, 0, sizeof first->inner);
  if (!is_zero(first->inner.secret) || is_zero(first->spare) || second->inner.uses != 1)
    return 4;
  checkpoint();
  free(first);
  first = calloc(1, sizeof *first);
  if (!is_zero(first->spare))
    return 5;
  stream_xor(second->text, second->text, TEXT_SIZE, second->inner.secret);
  checkpoint();
  emit(second->text, TEXT_SIZE);
}
