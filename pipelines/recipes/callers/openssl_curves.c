// Usage: curves KEY_FILE. Agrees on a secret by ECDH and by X25519, and signs by ECDSA.
#include <fcntl.h>
#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <unistd.h>

enum { KEY_SIZE = 32, POINT_SIZE = 65, SIGNATURE_SIZE = 72 };

// The ladder starts with a swap. On this curve, unlike P-256, that goes both ways about as often.
static char curve[] = "brainpoolP256r1";

static EVP_PKEY *curve_key(OSSL_PARAM part, int selection) {
  OSSL_PARAM parts[] = {OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, curve, 0),
                        part, OSSL_PARAM_END};
  EVP_PKEY *made = NULL;
  EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
  if (EVP_PKEY_fromdata_init(context) <= 0 ||
      EVP_PKEY_fromdata(context, &made, selection, parts) <= 0)
    _exit(1);
  return made;
}

static EVP_PKEY *base_point(void) {
  unsigned char point[POINT_SIZE];
  const EC_GROUP *group = EC_GROUP_new_by_curve_name(OBJ_sn2nid(curve));
  EC_POINT_point2oct(group, EC_GROUP_get0_generator(group), POINT_CONVERSION_UNCOMPRESSED, point,
                     sizeof point, NULL);
  return curve_key(OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point, sizeof point),
                   EVP_PKEY_PUBLIC_KEY);
}

// With the base point for a peer, the result is the public key.
static int agree(EVP_PKEY *own, EVP_PKEY *peer) {
  unsigned char agreed[KEY_SIZE];
  size_t size = sizeof agreed;
  EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(own, NULL);
  return EVP_PKEY_derive_init(context) > 0 && EVP_PKEY_derive_set_peer_ex(context, peer, 0) > 0 &&
         EVP_PKEY_derive(context, agreed, &size) > 0 && write(STDOUT_FILENO, agreed, size) > 0;
}

static int sign(EVP_PKEY *own) {
  static const unsigned char text[64];
  unsigned char signature[SIGNATURE_SIZE];
  size_t size = sizeof signature;
  unsigned is_repeatable = 1;
  const OSSL_PARAM nonce[] = {OSSL_PARAM_uint(OSSL_SIGNATURE_PARAM_NONCE_TYPE, &is_repeatable),
                              OSSL_PARAM_END};
  EVP_MD_CTX *context = EVP_MD_CTX_new();
  return EVP_DigestSignInit_ex(context, NULL, "SHA256", NULL, NULL, own, nonce) > 0 &&
         EVP_DigestSign(context, signature, &size, text, sizeof text) > 0 &&
         write(STDOUT_FILENO, signature, size) > 0;
}

int main(int argc, char **argv) {
  static const unsigned char nine[KEY_SIZE] = {9};
  unsigned char key[KEY_SIZE];
  if (argc != 2 || read(open(argv[1], O_RDONLY), key, sizeof key) != sizeof key)
    return 1;
  key[KEY_SIZE - 1] =
      key[KEY_SIZE - 1] % 0xa0 + 1; // All its bytes count, and it is below the order.
  EVP_PKEY *own = curve_key(OSSL_PARAM_construct_BN(OSSL_PKEY_PARAM_PRIV_KEY, key, sizeof key),
                            EVP_PKEY_KEYPAIR);
  return !agree(own, base_point()) || !sign(own) ||
         !agree(EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, key, sizeof key),
                EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, nine, sizeof nine));
}
