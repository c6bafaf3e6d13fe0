// A pragma on one field of a struct with no pointers frees no other.
// flags: --keymoat-analysis=modular
// warns: 'first' is tagged public, but holds a secret too, so it is protected
// warns: 'last' is tagged public, but holds a secret too, so it is protected
#include "case.h"

struct signer {
  uint8_t schedule[KEY_SIZE], mac[8];
};
static struct {
  uint8_t mac[8], schedule[KEY_SIZE];
} first; // expect: secret derived
static struct {
  uint8_t schedule[KEY_SIZE], mac[8];
} last; // expect: secret derived

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  struct signer *signer = calloc(1, sizeof *signer); // expect: secret derived
#pragma tainter publictag(signer->mac[argc])
#pragma tainter publictag(first.mac)
#pragma tainter publictag(last.mac)
  for (int i = 0; i < KEY_SIZE; i++) {
    signer->schedule[i] = 3 * key[i];
    first.schedule[i] = 5 * key[i];
    last.schedule[i] = 7 * key[i];
  }
  finish(argv[2], signer->schedule);
  finish(argv[2], first.schedule);
  finish(argv[2], last.schedule);
  signer->mac[0] = signer->schedule[0] * signer->schedule[1];
  uint8_t copy[1] = {signer->mac[0]}; // expect: public
  emit(copy, sizeof copy);
}
