// What is computed from a public output is public. A bare secret in a message buffer is suspect.
// warns: 'text' is tagged mxor, and may receive a secret that no message is mixed into
#include <keymoat.h>

#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE]; // expect: secret signing
  uint8_t mac[8];        // expect: public, declassified public_tag
  uint8_t text[8];       // expect: public, declassified mxor_tag
  char hex[20];          // expect: public
  KEYMOAT_CRYPTOTAG(key, signing);
  KEYMOAT_PUBLICTAG(mac);
  KEYMOAT_MXORTAG(text);
  for (int i = 0; i < 8; i++)
    mac[i] = text[i] = key[i] * key[i + 8];
  snprintf(hex, sizeof hex, "%02x", mac[0]);
}
