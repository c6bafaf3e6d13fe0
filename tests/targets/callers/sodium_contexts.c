// A tagged program on the shared libsodium, which keeps its states in the program's memory.
#include "case.h"

#include <sodium.h>

static crypto_secretstream_xchacha20poly1305_state stream; // expect: secret

int main(int argc, char **argv) {
  if (sodium_init() < 0)
    return 4;
  uint8_t key[KEY_SIZE], text[TEXT_SIZE], subkey[KEY_SIZE], header[24] = {0};
  uint8_t sealed[TEXT_SIZE + 17], mac[32], signature[64], public_key[32];
#pragma tainter cryptotag(key)
#pragma tainter publictag(sealed)
#pragma tainter publictag(mac)
#pragma tainter publictag(signature)
#pragma tainter publictag(public_key)
  uint8_t signing_key[64];                                          // expect: secret
  crypto_generichash_state hash;                                    // expect: secret
  crypto_auth_hmacsha256_state *auth = sodium_malloc(sizeof *auth); // expect: secret
  crypto_hash_sha512_state digest;                                  // expect: secret
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);

  crypto_generichash_init(&hash, key, sizeof key, sizeof subkey);
  crypto_generichash_update(&hash, text, sizeof text);
  crypto_hash_sha512_init(&digest);
  crypto_hash_sha512_update(&digest, key, sizeof key);
  checkpoint();
  crypto_generichash_final(&hash, subkey, sizeof subkey);
  crypto_auth_hmacsha256_init(auth, subkey, sizeof subkey);
  crypto_auth_hmacsha256_update(auth, text, sizeof text);
  crypto_secretstream_xchacha20poly1305_init_pull(&stream, header, subkey);
  crypto_sign_seed_keypair(public_key, signing_key, subkey);
  sodium_mprotect_readonly(auth);
  checkpoint();
  sodium_mprotect_readwrite(auth);
  crypto_auth_hmacsha256_final(auth, mac);
  crypto_secretstream_xchacha20poly1305_push(&stream, sealed, NULL, text, sizeof text, NULL, 0, 0);
  crypto_sign_detached(signature, NULL, text, sizeof text, signing_key);
  checkpoint();
  emit(sealed, sizeof sealed);
  emit(mac, sizeof mac);
  emit(signature, sizeof signature);
  emit(public_key, sizeof public_key);
  sodium_free(auth);
}
