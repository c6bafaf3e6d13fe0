// What one key decrypts from a message is the key for the next.
#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], wrapped[KEY_SIZE];
#pragma tainter cryptotag(key)
#pragma tainter mxortag(wrapped)
  uint8_t session[KEY_SIZE]; // expect: secret
  load(argv[1], key, sizeof key);
  load(argv[2], wrapped, sizeof wrapped);
  stream_xor(session, wrapped, sizeof session, key);
  return finish(argv[2], session);
}
