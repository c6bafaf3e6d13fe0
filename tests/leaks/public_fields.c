// Structs that are cut from bytes at a place not known: a tag on one field frees no other.
// flags: --keymoat-tags=@public_fields.toml
// warns: 'first' is tagged public, but holds a secret too, so it is protected
// warns: 'second' is tagged mxor, but holds a secret too, so it is protected
#include "case.h"

struct signer {
  uint8_t schedule[KEY_SIZE], mac[8];
};
struct sealer {
  uint8_t text[8], schedule[KEY_SIZE];
};
struct linked {
  uint8_t *out, *schedule;
};

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  uint8_t *first = calloc(1, 99);  // expect: secret derived
  uint8_t *second = calloc(1, 99); // expect: secret derived
  uint8_t *third = calloc(1, 99);  // expect: public
  struct signer *signer = (void *)(first + argc);
#pragma tainter publictag(signer->mac)
  struct sealer *sealer = (void *)(second + argc);
  struct linked *linked = (void *)(third + 8 * argc);
  linked->out = malloc(8);
  linked->schedule = malloc(KEY_SIZE); // expect: secret derived
  for (int i = 0; i < KEY_SIZE; i++) {
    signer->schedule[i] = 3 * key[i];
    sealer->schedule[i] = 5 * key[i];
    linked->schedule[i] = 7 * key[i];
  }
  finish(argv[2], signer->schedule);
  finish(argv[2], sealer->schedule);
  return finish(argv[2], linked->schedule);
}
