// Usage: mbedtls aes|base64|chacha20|ecdh|ecdsa|rsa. It is linked whole with the library's archive,
// under the tags of mbedtls.toml.
#define MBEDTLS_ALLOW_PRIVATE_ACCESS // Or the fields that the tags name have other names here.
#include <mbedtls/aes.h>
#include <mbedtls/base64.h>
#include <mbedtls/chacha20.h>
#include <mbedtls/ecdh.h>
#include <mbedtls/ecdsa.h>
#include <mbedtls/rsa.h>

#include "workload.h"

enum { RSA_BITS = 2048, DIGEST_SIZE = 32 };

static unsigned char key[32], pem_body[1024], pem[2 * sizeof pem_body];
static unsigned char text[1024], sealed[sizeof text], signature[RSA_BITS / 8];
static mbedtls_aes_context block_cipher;
static mbedtls_chacha20_context generator;
static mbedtls_ecp_group curve;
static mbedtls_ecp_point peer;
static mbedtls_mpi scalar, first, second;
static mbedtls_rsa_context rsa_key;

// All builds must make the same keys.
static int draw(void *unused, unsigned char *out, size_t size) {
  memset(out, 0, size);
  return (void)unused, mbedtls_chacha20_update(&generator, size, out, out);
}

static void aes(void) {
  for (size_t at = 0; at < sizeof text; at += 16)
    require(!mbedtls_aes_crypt_ecb(&block_cipher, MBEDTLS_AES_ENCRYPT, text + at, sealed + at));
}

static void base64(void) {
  size_t size = 0;
  require(!mbedtls_base64_encode(pem, sizeof pem, &size, pem_body, sizeof pem_body) &&
          !mbedtls_base64_decode(pem_body, sizeof pem_body, &size, pem, size));
}

static void chacha20(void) {
  require(!mbedtls_chacha20_crypt(key, text, 0, sizeof text, text, sealed));
}

static void ecdh(void) {
  require(!mbedtls_ecdh_compute_shared(&curve, &first, &peer, &scalar, draw, NULL));
}

static void ecdsa(void) {
  require(!mbedtls_ecdsa_sign(&curve, &first, &second, &scalar, text, DIGEST_SIZE, draw, NULL));
}

static void rsa(void) {
  require(!mbedtls_rsa_pkcs1_sign(&rsa_key, draw, NULL, MBEDTLS_MD_SHA256, DIGEST_SIZE, text,
                                  signature));
}

int main(int argc, char **argv) {
  static const struct operation all[] = {{"aes", aes},
                                         {"base64", base64},
                                         {"chacha20", chacha20},
                                         {"ecdh", ecdh},
                                         {"ecdsa", ecdsa},
                                         {"rsa", rsa},
                                         {0}};
  mbedtls_rsa_init(&rsa_key);
  require(argc == 2 && !mbedtls_aes_setkey_enc(&block_cipher, key, 128) &&
          !mbedtls_chacha20_setkey(&generator, key) &&
          !mbedtls_chacha20_starts(&generator, text, 0) && !draw(NULL, pem_body, sizeof pem_body) &&
          !mbedtls_ecp_group_load(&curve, MBEDTLS_ECP_DP_SECP256R1) &&
          !mbedtls_ecp_gen_keypair(&curve, &scalar, &peer, draw, NULL) &&
          !mbedtls_rsa_gen_key(&rsa_key, draw, NULL, RSA_BITS, 65537));
  return serve_one_of(all, argv[1]);
}
