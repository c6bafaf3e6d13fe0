// The library keeps pointers to secrets: one that it follows later, and one that it gives back.
#include "case.h"
#include "safe.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  uint8_t copy[KEY_SIZE]; // expect: secret
  load(argv[1], key, sizeof key);
  struct safe_reader *reader = safe_reader_new(key);
  safe_reader_set_context(reader, copy);
  safe_reader_starts_with(reader, 0);
  memcpy(safe_reader_context(reader), key, sizeof key);
  return finish(argv[2], copy);
}
