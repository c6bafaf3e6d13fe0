// An ordinary program that wipes its own key. Only libsodium is hardened.
#include <sodium.h>

#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], nonce[crypto_secretbox_NONCEBYTES] = {0}, text[TEXT_SIZE];
  uint8_t box[TEXT_SIZE + crypto_secretbox_MACBYTES], public_key[crypto_scalarmult_BYTES];
  if (sodium_init() < 0)
    return 4;
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  crypto_scalarmult_base(public_key, key);
  crypto_secretbox_easy(box, text, sizeof text, nonce, key);
  sodium_memzero(key, sizeof key);
  checkpoint();
  emit(box, sizeof box);
  emit(public_key, sizeof public_key);
}
