// An ordinary program that wipes its own key. Only libhydrogen is hardened.
#include <hydrogen.h>

#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE], digest[hydro_hash_BYTES];
  if (hydro_init() < 0)
    return 4;
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  hydro_hash_hash(digest, sizeof digest, text, sizeof text, "examples", key);
  hydro_memzero(key, sizeof key);
  checkpoint();
  emit(digest, sizeof digest);
}
