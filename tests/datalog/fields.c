// A secret field does not make its neighbours, or what they point to, secret.
#include "case.h"

struct inner {
  uint8_t key[KEY_SIZE];
  size_t length;
};
struct outer {
  uint8_t *name;
  struct inner slots[4];
  uint8_t *spare;
};

int main(int argc, char **argv) {
  struct outer outer = {malloc(8)}; // expect: secret outer, public heap
  outer.spare = malloc(KEY_SIZE);   // expect: secret derived
#pragma tainter cryptotag(outer.slots[argc].key)
  outer.slots[1].length = argc;
  const struct outer twin = outer;                     // expect: secret derived
  size_t lengths[1] = {twin.slots[2].length};          // expect: public
  uint8_t byte[1] = {twin.slots[2].key[argc]};         // expect: secret
  uint8_t any[1] = {((const char *)&twin)[argc]};      // expect: secret
  uint8_t letter[1] = {twin.name[0]};                  // expect: public
  memcpy(twin.spare, twin.slots[0].key, KEY_SIZE);     // expect: crypto llvm.memcpy
  return lengths[0] + letter[0] + (byte[0] == any[0]); // expect: declassified verdict
}
