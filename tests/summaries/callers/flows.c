// The library expects no secret in these functions, and the same ones serve a message too.
#include "case.h"
#include "safe.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE];
#pragma tainter cryptotag(key)
  uint8_t folded[KEY_SIZE];   // expect: secret
  uint8_t checksum[KEY_SIZE]; // expect: public
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  safe_fold(folded, key, sizeof key);
  safe_fold(checksum, text, sizeof text);
  safe_remember(checksum);
  uint64_t *words = calloc(4, sizeof *words); // expect: secret
  words[1] = safe_first_word(folded);
  finish(argv[2], words);
  free(words);
}
