// Usage: openssl sign|verify|gcm-BYTES, in a folder that has an RSA-2048 key.pem.
#include <openssl/evp.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>

#include "workload.h"

static unsigned char text[8192], sealed[sizeof text + 16], signature[256];
static size_t size;
static EVP_CIPHER_CTX *cipher;
static EVP_PKEY_CTX *signer, *verifier;

static void sign(void) {
  size_t length = sizeof signature;
  require(EVP_PKEY_sign(signer, signature, &length, text, 36) > 0);
}

static void verify(void) {
  require(EVP_PKEY_verify(verifier, signature, sizeof signature, text, 36) > 0);
}

static void seal(void) {
  int length = 0;
  require(EVP_EncryptUpdate(cipher, sealed, &length, text, (int)size));
}

int main(int argc, char **argv) {
  require(argc == 2);
  if (strncmp(argv[1], "gcm-", 4) == 0) {
    size = strtoul(argv[1] + 4, NULL, 10);
    cipher = EVP_CIPHER_CTX_new();
    require(size <= sizeof text && EVP_EncryptInit_ex(cipher, EVP_aes_128_gcm(), NULL, text, text));
    return serve_samples(seal);
  }
  EVP_PKEY *key = PEM_read_bio_PrivateKey(BIO_new_file("key.pem", "r"), NULL, NULL, NULL);
  signer = EVP_PKEY_CTX_new(key, NULL);
  verifier = EVP_PKEY_CTX_new(key, NULL);
  require(EVP_PKEY_sign_init(signer) > 0 && EVP_PKEY_verify_init(verifier) > 0);
  sign();
  return serve_samples(strcmp(argv[1], "sign") == 0 ? sign : verify);
}
