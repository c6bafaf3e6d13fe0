// Usage: openssl sign|verify BITS, openssl seal BYTES, or openssl ecdsa|ecdh CURVE
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "workload.h"

static unsigned char text[8192], sealed[sizeof text + 16], signature[512];
static size_t size;
static EVP_CIPHER_CTX *cipher;
static EVP_PKEY_CTX *signer, *verifier;

static void sign(void) {
  size = sizeof signature;
  require(EVP_PKEY_sign(signer, signature, &size, text, 36) > 0);
}

static void verify(void) { require(EVP_PKEY_verify(verifier, signature, size, text, 36) > 0); }

static void seal(void) {
  int length = 0;
  require(EVP_EncryptUpdate(cipher, sealed, &length, text, (int)size));
}

static void agree(void) {
  size = sizeof signature;
  require(EVP_PKEY_derive(signer, signature, &size) > 0);
}

static int serve_curve(const char *operation, const char *curve) {
  EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", curve);
  signer = EVP_PKEY_CTX_new(key, NULL);
  if (strcmp(operation, "ecdsa") == 0)
    return require(EVP_PKEY_sign_init(signer) > 0), serve_samples(sign);
  require(EVP_PKEY_derive_init(signer) > 0 && EVP_PKEY_derive_set_peer(signer, key) > 0);
  return serve_samples(agree);
}

// All builds must use one key. The first to run leaves it in the current folder.
static EVP_PKEY *throw_away_key(const char *bits) {
  FILE *file = fopen(bits, "wx");
  if (file) {
    EVP_PKEY *key = EVP_RSA_gen(strtoul(bits, NULL, 10));
    require(PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL) && fclose(file) == 0);
  }
  return PEM_read_bio_PrivateKey(BIO_new_file(bits, "r"), NULL, NULL, NULL);
}

int main(int argc, char **argv) {
  require(argc == 3);
  if (strncmp(argv[1], "ec", 2) == 0)
    return serve_curve(argv[1], argv[2]);
  if (strcmp(argv[1], "seal") == 0) {
    size = strtoul(argv[2], NULL, 10);
    cipher = EVP_CIPHER_CTX_new();
    require(size <= sizeof text && EVP_EncryptInit_ex(cipher, EVP_aes_128_gcm(), NULL, text, text));
    return serve_samples(seal);
  }
  EVP_PKEY *key = throw_away_key(argv[2]);
  signer = EVP_PKEY_CTX_new(key, NULL);
  verifier = EVP_PKEY_CTX_new(key, NULL);
  require(EVP_PKEY_sign_init(signer) > 0 && EVP_PKEY_verify_init(verifier) > 0);
  sign();
  return serve_samples(strcmp(argv[1], "sign") == 0 ? sign : verify);
}
