// Usage: wolfssl aes|chacha20|ecdh|ecdsa|eddsa|rsa. The library allocates no context for these, so
// this is hardened too, under the tags of wolfssl.toml.
#include <wolfssl/options.h>

#include <wolfssl/wolfcrypt/aes.h>
#include <wolfssl/wolfcrypt/chacha.h>
#include <wolfssl/wolfcrypt/ecc.h>
#include <wolfssl/wolfcrypt/ed25519.h>
#include <wolfssl/wolfcrypt/rsa.h>

#include "workload.h"

enum { RSA_BITS = 2048, KEY_SIZE = 32, DIGEST_SIZE = 32 };

static unsigned char key[KEY_SIZE], agreed[KEY_SIZE];
static unsigned char text[1024], sealed[sizeof text], signature[RSA_BITS / 8];
static WC_RNG generator;
static Aes block_cipher;
static ChaCha stream_cipher;
static ecc_key curve_key;
static ed25519_key edwards_key;
static RsaKey rsa_key;

static void aes(void) { require(!wc_AesCbcEncrypt(&block_cipher, sealed, text, sizeof text)); }
static void chacha20(void) {
  require(!wc_Chacha_Process(&stream_cipher, sealed, text, sizeof text));
}

static void ecdh(void) {
  word32 size = sizeof agreed;
  require(!wc_ecc_shared_secret(&curve_key, &curve_key, agreed, &size));
}

static void ecdsa(void) {
  word32 size = sizeof signature;
  require(!wc_ecc_sign_hash(text, DIGEST_SIZE, signature, &size, &generator, &curve_key));
}

static void eddsa(void) {
  word32 size = sizeof signature;
  require(!wc_ed25519_sign_msg(text, DIGEST_SIZE, signature, &size, &edwards_key));
}

static void rsa(void) {
  require(wc_RsaSSL_Sign(text, DIGEST_SIZE, signature, sizeof signature, &rsa_key, &generator) > 0);
}

int main(int argc, char **argv) {
  static const struct operation all[] = {{"aes", aes},
                                         {"chacha20", chacha20},
                                         {"ecdh", ecdh},
                                         {"ecdsa", ecdsa},
                                         {"eddsa", eddsa},
                                         {"rsa", rsa},
                                         {0}};
  require(argc == 2 && !wolfCrypt_Init() && !wc_InitRng(&generator) &&
          !wc_AesSetKey(&block_cipher, key, 16, text, AES_ENCRYPTION) &&
          !wc_Chacha_SetKey(&stream_cipher, key, KEY_SIZE) &&
          !wc_Chacha_SetIV(&stream_cipher, text, 0) && !wc_ecc_init(&curve_key) &&
          !wc_ecc_make_key(&generator, KEY_SIZE, &curve_key) &&
          !wc_ecc_set_rng(&curve_key, &generator) && !wc_ed25519_init(&edwards_key) &&
          !wc_ed25519_make_key(&generator, KEY_SIZE, &edwards_key) &&
          !wc_InitRsaKey(&rsa_key, NULL) && !wc_MakeRsaKey(&rsa_key, RSA_BITS, 65537, &generator));
  return serve_one_of(all, argv[1]);
}
