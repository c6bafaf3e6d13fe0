// A tagged program on the shared wolfSSL, which keeps its keys in the program's memory.
#include <wolfssl/options.h>

#include "case.h"

#include <wolfssl/wolfcrypt/aes.h>
#include <wolfssl/wolfcrypt/chacha.h>
#include <wolfssl/wolfcrypt/ed25519.h>
#include <wolfssl/wolfcrypt/hmac.h>

static ed25519_key signer; // expect: secret

static void check(int status) {
  if (status)
    exit(4);
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE], subkey[KEY_SIZE], nonce[12] = {0};
#pragma tainter cryptotag(key)
  uint8_t sealed[TEXT_SIZE], streamed[TEXT_SIZE], tag[16], signature[64], public_key[32];
#pragma tainter publictag(public_key)
  word32 size = sizeof signature;
  Aes aes;                                 // expect: secret
  Hmac hmac;                               // expect: secret
  ChaCha *chacha = malloc(sizeof *chacha); // expect: secret
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);

  check(wc_HmacInit(&hmac, NULL, INVALID_DEVID));
  check(wc_HmacSetKey(&hmac, WC_SHA256, key, sizeof key));
  check(wc_HmacUpdate(&hmac, text, sizeof text));
  checkpoint();
  check(wc_HmacFinal(&hmac, subkey));
  check(wc_AesInit(&aes, NULL, INVALID_DEVID));
  check(wc_AesGcmSetKey(&aes, subkey, sizeof subkey));
  check(wc_Chacha_SetKey(chacha, key, sizeof key));
  check(wc_Chacha_SetIV(chacha, nonce, 0));
  check(wc_ed25519_init(&signer));
  check(wc_ed25519_import_private_only(key, sizeof key, &signer));
  check(wc_ed25519_make_public(&signer, public_key, sizeof public_key));
  check(wc_ed25519_import_public(public_key, sizeof public_key, &signer));
  checkpoint();
  check(wc_AesGcmEncrypt(&aes, sealed, text, sizeof text, nonce, 12, tag, sizeof tag, NULL, 0));
  check(wc_Chacha_Process(chacha, streamed, text, sizeof text));
  check(wc_ed25519_sign_msg(text, sizeof text, signature, &size, &signer));
  checkpoint();
  emit(sealed, sizeof sealed);
  emit(tag, sizeof tag);
  emit(streamed, sizeof streamed);
  emit(signature, sizeof signature);
  emit(public_key, sizeof public_key);
  free(chacha);
}
