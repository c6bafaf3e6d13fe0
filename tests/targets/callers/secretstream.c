// libsodium's secretstream, linked whole, with its key in a guarded block.
#include <sodium.h>

#include "case.h"

int main(int argc, char **argv) {
  crypto_secretstream_xchacha20poly1305_state state;
  uint8_t header[crypto_secretstream_xchacha20poly1305_HEADERBYTES];
  uint8_t plaintext[TEXT_SIZE], sealed[TEXT_SIZE + crypto_secretstream_xchacha20poly1305_ABYTES];
#ifdef ONLY_SECRETSTREAM
#define sodium_mprotect_readonly(key)
#define sodium_free(key)
  uint8_t key[KEY_SIZE];
#else
  if (sodium_init() < 0)
    return 4;
  uint8_t *key = sodium_malloc(KEY_SIZE);
#endif
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
#pragma tainter publictag(plaintext)
#pragma tainter publictag(sealed)
  load(argv[1], key, KEY_SIZE);
  load(argv[2], plaintext, sizeof plaintext);
  sodium_mprotect_readonly(key);
  memset(header, 7, sizeof header);
  crypto_secretstream_xchacha20poly1305_init_pull(&state, header, key);
  crypto_secretstream_xchacha20poly1305_push(&state, sealed, NULL, plaintext, TEXT_SIZE, NULL, 0, 0);
  checkpoint();
  crypto_secretstream_xchacha20poly1305_init_pull(&state, header, key);
  if (crypto_secretstream_xchacha20poly1305_pull(&state, plaintext, NULL, NULL, sealed,
                                                 sizeof sealed, NULL, 0))
    return 5;
  sodium_free(key);
  checkpoint();
  emit(sealed, sizeof sealed);
}
