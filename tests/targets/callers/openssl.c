// An ordinary program that wipes its own key. Only OpenSSL is hardened. USE picks what it does.
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>

#include "case.h"

// The widest loops of the assembly start only at some hundred bytes.
enum { LONG_SIZE = 2048, TAG_SIZE = 16 };

static uint8_t key[KEY_SIZE], text[TEXT_SIZE], long_text[LONG_SIZE];
static uint8_t output[LONG_SIZE + TEXT_SIZE + TAG_SIZE];
static size_t size = sizeof output;

static int seal(const char *name) {
  static const uint8_t nonce[12];
  int part = 0;
  EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
  return EVP_EncryptInit_ex(cipher, EVP_get_cipherbyname(name), NULL, key, nonce) &&
         EVP_EncryptUpdate(cipher, output, &part, text, sizeof text) &&
         EVP_EncryptUpdate(cipher, output + TEXT_SIZE, &part, long_text, sizeof long_text) &&
         EVP_EncryptFinal_ex(cipher, output, &part) &&
         EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, output + size - TAG_SIZE);
}

// The core of RSA, with a modulus and an exponent that follow from the key. Each size has its code.
static int power(int bits) {
  BN_CTX *pool = BN_CTX_new();
  BIGNUM *modulus = BN_bin2bn(key, sizeof key, NULL), *base = BN_new(), *exponent = BN_new();
  BIGNUM *first = BN_new(), *second = BN_new();
  for (int doubling = 0; doubling < 4; doubling++)
    BN_sqr(modulus, modulus, pool);
  return BN_mask_bits(modulus, bits) && BN_set_bit(modulus, bits - 1) && BN_set_bit(modulus, 0) &&
         BN_rshift(base, modulus, 1) && BN_rshift(exponent, modulus, 2) &&
         BN_mod_exp_mont_consttime_x2(first, base, exponent, modulus, NULL, second, exponent, base,
                                      modulus, NULL, pool) &&
         BN_bn2binpad(first, output, bits / 8) > 0;
}

static int authenticate(const char *digest) {
  OSSL_PARAM settings[] = {OSSL_PARAM_utf8_string("digest", (char *)digest, 0), OSSL_PARAM_END};
  EVP_MAC_CTX *mac = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, "HMAC", NULL));
  return EVP_MAC_init(mac, key, sizeof key, settings) && EVP_MAC_update(mac, text, sizeof text) &&
         EVP_MAC_final(mac, output, &size, size);
}

static int sign(const char *name) {
  EVP_PKEY *pair = EVP_PKEY_new_raw_private_key_ex(NULL, name, NULL, key, sizeof key);
  EVP_MD_CTX *signer = EVP_MD_CTX_new();
  size_t public_size = KEY_SIZE;
  return EVP_DigestSignInit(signer, NULL, NULL, NULL, pair) &&
         EVP_DigestSign(signer, output, &size, text, sizeof text) &&
         EVP_PKEY_get_raw_public_key(pair, output + TEXT_SIZE, &public_size);
}

static int agree(const char *name) {
  EVP_PKEY *ours = EVP_PKEY_new_raw_private_key_ex(NULL, name, NULL, key, sizeof key);
  EVP_PKEY_CTX *exchange = EVP_PKEY_CTX_new(ours, NULL);
  size_t public_size = KEY_SIZE;
  return EVP_PKEY_derive_init(exchange) > 0 &&
         EVP_PKEY_derive_set_peer(
             exchange, EVP_PKEY_new_raw_public_key_ex(NULL, name, NULL, text, KEY_SIZE)) > 0 &&
         EVP_PKEY_derive(exchange, output, &size) > 0 &&
         EVP_PKEY_get_raw_public_key(ours, output + TEXT_SIZE, &public_size);
}

static int expand(const char *digest) {
  OSSL_PARAM settings[] = {OSSL_PARAM_utf8_string("digest", (char *)digest, 0),
                           OSSL_PARAM_octet_string("key", key, sizeof key), OSSL_PARAM_END};
  return EVP_KDF_derive(EVP_KDF_CTX_new(EVP_KDF_fetch(NULL, "HKDF", NULL)), output, 80, settings);
}

int main(int argc, char **argv) {
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  if (!USE)
    return 4;
  OPENSSL_cleanse(key, sizeof key);
  checkpoint();
  emit(output, sizeof output);
}
