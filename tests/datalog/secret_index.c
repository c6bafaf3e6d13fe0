// What is read or written at a secret place is secret. The table that is only read is not.
#include "case.h"

static uint8_t table[256];  // expect: public
static uint8_t counts[256]; // expect: secret

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  uint8_t picked[1] = {table[key[0]]}; // expect: secret
  uint8_t row[4];                      // expect: secret
  memcpy(row, table + key[1], sizeof row);
  counts[key[2]] = 1;
}
