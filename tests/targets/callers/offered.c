// An ordinary program on OpenSSL. With no arguments, it lists each keyed algorithm that the default
// and the legacy provider offer, as KIND/NAME. Otherwise it uses the one that $ALGORITHM names.
//
// Its random bytes follow from the key too, and so does each key pair.
#define _GNU_SOURCE
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <sys/mman.h>

#include "case.h"

// The widest loops of the assembly start only at some hundred bytes.
enum { LONG_SIZE = 2048, SLOT = 1 << 16, MOST_KEY = 128 };

static uint8_t key[MOST_KEY], text[LONG_SIZE], iv[64] = {1};
// What is public. Each part has a slot, so that its place does not depend on the sizes of others.
static uint8_t output[3][SLOT];
static uint8_t exported[4][SLOT];

static void need(int condition) {
  if (condition <= 0) {
    ERR_print_errors_fp(stderr);
    exit(4);
  }
}

static void look(void) {
  OPENSSL_cleanse(key, sizeof key);
  OPENSSL_cleanse(exported, sizeof exported);
  checkpoint();
}

// They wait in a file, where no bug can see them.
static int random_file;

static int draw(unsigned char *buffer, int size) { return read(random_file, buffer, size) == size; }

static void prepare_draws(void) {
  static const RAND_METHOD method = {.bytes = draw};
  EVP_MD_CTX *sponge = EVP_MD_CTX_new();
  random_file = memfd_create("random", 0);
  need(EVP_DigestInit(sponge, EVP_shake128()) && EVP_DigestUpdate(sponge, key, KEY_SIZE) &&
       EVP_DigestFinalXOF(sponge, (uint8_t *)exported, sizeof exported));
  need(pwrite(random_file, exported, sizeof exported, 0) > 0 && RAND_set_rand_method(&method));
  EVP_MD_CTX_free(sponge);
}

#define TEXT(name, value) OSSL_PARAM_construct_utf8_string(name, (char *)(value), 0)
#define BYTES(name, value, size) OSSL_PARAM_construct_octet_string(name, value, size)
#define NUMBER(name, value) OSSL_PARAM_construct_uint(name, &(unsigned){value})

static void run_cipher(EVP_CIPHER_CTX *context, uint8_t *out) {
  const EVP_CIPHER *cipher = EVP_CIPHER_CTX_get0_cipher(context);
  int size = 0, rest = 0;
  need(EVP_EncryptUpdate(context, out, &size, text, sizeof text));
  need(EVP_EncryptFinal_ex(context, out + size, &rest));
  if (EVP_CIPHER_get_flags(cipher) & EVP_CIPH_FLAG_AEAD_CIPHER)
    EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, EVP_CIPHER_CTX_get_tag_length(context),
                        out + size + rest);
}

static void use_cipher(const char *name) {
  EVP_CIPHER *cipher = EVP_CIPHER_fetch(NULL, name, NULL);
  EVP_CIPHER_CTX *sealer = EVP_CIPHER_CTX_new(), *copy = EVP_CIPHER_CTX_new();
  need(EVP_EncryptInit_ex2(sealer, cipher, key, iv, NULL));
  need(EVP_DecryptInit_ex2(EVP_CIPHER_CTX_new(), cipher, key, iv, NULL));
  if (strstr(name, "HMAC"))
    need(EVP_CIPHER_CTX_ctrl(sealer, EVP_CTRL_AEAD_SET_MAC_KEY, KEY_SIZE, key));
  const int is_copied = EVP_CIPHER_CTX_copy(copy, sealer);
  look();
  run_cipher(is_copied ? copy : sealer, output[0]);
}

static void authenticate(const char *name, const char *digest) {
  EVP_MAC_CTX *mac = EVP_MAC_CTX_new(EVP_MAC_fetch(NULL, name, NULL));
  const char *cipher = strcmp(name, "GMAC") ? "AES-256-CBC" : "AES-256-GCM";
  OSSL_PARAM settings[] = {TEXT("digest", digest), TEXT("cipher", cipher), BYTES("iv", iv, 12),
                           OSSL_PARAM_END};
  need(EVP_MAC_init(mac, key, strcmp(name, "SIPHASH") ? KEY_SIZE : 16, settings));
  need(EVP_MAC_update(mac, text, sizeof text - 1));
  EVP_MAC_CTX *copy = EVP_MAC_CTX_dup(mac);
  look();
  need(EVP_MAC_final(copy, output[0], NULL, SLOT));
}

static void use_mac(const char *name) { authenticate(name, "SHA256"); }
static void use_digest(const char *name) { authenticate("HMAC", name); }

static void use_kdf(const char *name) {
  EVP_KDF_CTX *kdf = EVP_KDF_CTX_new(EVP_KDF_fetch(NULL, name, NULL));
  const OSSL_PARAM special = strcmp(name, "TLS13-KDF") == 0 ? TEXT("mode", "EXPAND_ONLY")
                             : strcmp(name, "KRB5KDF") == 0 ? TEXT("cipher", "AES-256-CBC")
                             : strcmp(name, "X963KDF") == 0 ? OSSL_PARAM_construct_end()
                                                            : TEXT("mac", "HMAC");
  OSSL_PARAM settings[] = {BYTES("key", key, KEY_SIZE),
                           BYTES("pass", key, KEY_SIZE),
                           BYTES("entropy", key, KEY_SIZE),
                           BYTES("secret", key, KEY_SIZE),
                           BYTES("salt", text, KEY_SIZE),
                           BYTES("seed", text, KEY_SIZE),
                           BYTES("nonce", text, 16),
                           BYTES("constant", text, 5),
                           BYTES("xcghash", text, KEY_SIZE),
                           BYTES("session_id", text, KEY_SIZE),
                           BYTES("prefix", text, 6),
                           BYTES("label", text, 6),
                           TEXT("digest", "SHA256"),
                           TEXT("cekalg", "AES-256-WRAP"),
                           TEXT("type", "A"),
                           NUMBER("iter", 3),
                           NUMBER("n", 16),
                           NUMBER("id", 1),
                           special,
                           OSSL_PARAM_END};
  need(EVP_KDF_CTX_set_params(kdf, settings));
  EVP_KDF_CTX *copy = EVP_KDF_CTX_dup(kdf);
  look();
  need(EVP_KDF_derive(copy ? copy : kdf, exported[0], KEY_SIZE, NULL));
  memcpy(output[0], exported[0], 4);
}

static void use_generator(const char *name) {
  EVP_RAND_CTX *source = EVP_RAND_CTX_new(EVP_RAND_fetch(NULL, "TEST-RAND", NULL), NULL);
  OSSL_PARAM seed[] = {NUMBER("strength", 256), BYTES("test_entropy", key, MOST_KEY),
                       BYTES("test_nonce", text, 16), OSSL_PARAM_END};
  OSSL_PARAM settings[] = {TEXT("cipher", "AES-256-CTR"), TEXT("digest", "SHA256"),
                           TEXT("mac", "HMAC"), OSSL_PARAM_END};
  need(EVP_RAND_instantiate(source, 256, 0, NULL, 0, seed));
  EVP_RAND_CTX *generator = EVP_RAND_CTX_new(EVP_RAND_fetch(NULL, name, NULL), source);
  need(EVP_RAND_instantiate(generator, 256, 0, NULL, 0, settings));
  look();
  need(EVP_RAND_generate(generator, output[0], TEXT_SIZE + 1, 256, 0, NULL, 0));
}

static void use_symmetric_key(const char *name) {
  EVP_SKEY *held = EVP_SKEY_import_raw_key(NULL, name, key, KEY_SIZE, NULL);
  EVP_CIPHER_CTX *sealer = EVP_CIPHER_CTX_new();
  need(EVP_CipherInit_SKEY(sealer, EVP_CIPHER_fetch(NULL, "AES-256-CBC", NULL), held, iv, 16, 1,
                           NULL));
  look();
  run_cipher(sealer, output[0]);
}

static EVP_PKEY_CTX *with(EVP_PKEY *pair) { return EVP_PKEY_CTX_new_from_pkey(NULL, pair, NULL); }

// The part of an algorithm's name that names its kind of key.
static const char *kind_of_key(const char *name) {
  static const char *const prefixes[][2] = {{"RSA-PSS", "RSA-PSS"}, {"RSA", "RSA"},
                                            {"DSA", "DSA"},         {"ECD", "EC"},
                                            {"ED25519", "ED25519"}, {"ED448", "ED448"}};
  for (size_t at = 0; at < sizeof prefixes / sizeof *prefixes; at++)
    if (strncasecmp(name, prefixes[at][0], strlen(prefixes[at][0])) == 0)
      return prefixes[at][1];
  return name;
}

static EVP_PKEY *generate(const char *kind, int slot) {
  EVP_PKEY_CTX *maker = EVP_PKEY_CTX_new_from_name(NULL, kind, NULL);
  need(maker != NULL);
  const int is_finite_field = EVP_PKEY_CTX_is_a(maker, "DSA") || EVP_PKEY_CTX_is_a(maker, "DH") ||
                              EVP_PKEY_CTX_is_a(maker, "DHX");
  EVP_PKEY *pair = NULL;
  if (is_finite_field) {
    need(EVP_PKEY_fromdata_init(maker));
    need(EVP_PKEY_fromdata(maker, &pair, EVP_PKEY_KEY_PARAMETERS,
                           (OSSL_PARAM[]){TEXT("group", "dh_2048_256"), OSSL_PARAM_END}));
    maker = with(pair), pair = NULL;
  }
  const char *curve = getenv("CURVE");
  OSSL_PARAM settings[] = {NUMBER("bits", 1024),
                           BYTES("priv", key, strcmp(kind, "SIPHASH") ? KEY_SIZE : 16),
                           TEXT("cipher", "AES-256-CBC"),
                           EVP_PKEY_CTX_is_a(maker, "EC") ? TEXT("group", curve ? curve : "P-256")
                                                          : OSSL_PARAM_construct_end(),
                           OSSL_PARAM_END};
  need(EVP_PKEY_keygen_init(maker));
  need(EVP_PKEY_CTX_set_params(maker, settings));
  need(EVP_PKEY_generate(maker, &pair));
  size_t size = 0;
  if (slot >= 0 &&
      !EVP_PKEY_get_octet_string_param(pair, "encoded-pub-key", output[slot], SLOT, &size))
    EVP_PKEY_get_octet_string_param(pair, "pub", output[slot], SLOT, &size);
  EVP_PKEY *copy = EVP_PKEY_dup(pair);
  return copy ? copy : pair;
}

static void use_signature(const char *name) {
  EVP_PKEY *pair = generate(kind_of_key(name), 0);
  EVP_SIGNATURE *signature = EVP_SIGNATURE_fetch(NULL, name, NULL);
  EVP_PKEY_CTX *signer = with(pair);
  EVP_MD_CTX *digest = EVP_MD_CTX_new();
  OSSL_PARAM context[] = {BYTES("context-string", text, 8), OSSL_PARAM_END};
  size_t size = SLOT;
  look();
  if (EVP_PKEY_sign_message_init(signer, signature, strstr(name, "ctx") ? context : NULL) > 0) {
    need(EVP_PKEY_sign(signer, output[1], &size, text, TEXT_SIZE));
  } else {
    need(EVP_DigestSignInit_ex(digest, NULL, strcmp(name, "HMAC") ? NULL : "SHA256", NULL, NULL,
                               pair, NULL));
    need(EVP_DigestSign(digest, output[1], &size, text, TEXT_SIZE));
  }
}

static void use_exchange(const char *name) {
  EVP_KDF *kdf = EVP_KDF_fetch(NULL, name, NULL);
  EVP_PKEY_CTX *exchange =
      kdf ? EVP_PKEY_CTX_new_from_name(NULL, name, NULL) : with(generate(kind_of_key(name), 0));
  OSSL_PARAM settings[] = {BYTES("key", key, KEY_SIZE),
                           BYTES("pass", key, KEY_SIZE),
                           BYTES("secret", key, KEY_SIZE),
                           BYTES("salt", text, 16),
                           BYTES("seed", text, 16),
                           TEXT("digest", "SHA256"),
                           NUMBER("n", 16),
                           OSSL_PARAM_END};
  size_t size = kdf ? KEY_SIZE : SLOT;
  need(EVP_PKEY_derive_init_ex(exchange, kdf ? settings : NULL));
  need(kdf || EVP_PKEY_derive_set_peer(exchange, generate(kind_of_key(name), 1)) > 0);
  look();
  need(EVP_PKEY_derive(exchange, exported[0], &size));
  memcpy(output[2], exported[0], 4);
}

static void use_encapsulation(const char *name) {
  EVP_PKEY *pair = generate(name, 0);
  EVP_PKEY_CTX *sender = with(pair), *receiver = with(pair);
  OSSL_PARAM settings[] = {TEXT("operation", EVP_PKEY_is_a(pair, "RSA") ? "RSASVE" : "DHKEM"),
                           OSSL_PARAM_END};
  size_t size = SLOT, sent = SLOT, received = SLOT;
  look();
  need(EVP_PKEY_encapsulate_init(sender, settings));
  need(EVP_PKEY_encapsulate(sender, output[1], &size, exported[0], &sent));
  look();
  need(EVP_PKEY_decapsulate_init(receiver, settings));
  need(EVP_PKEY_decapsulate(receiver, exported[1], &received, output[1], size));
  memcpy(output[2], exported[1], 4);
}

static void use_public_cipher(const char *name) {
  EVP_PKEY *pair = generate(name, 0);
  EVP_PKEY_CTX *sender = with(pair), *receiver = with(pair);
  size_t size = SLOT, received = SLOT;
  need(EVP_PKEY_encrypt_init(sender));
  need(EVP_PKEY_encrypt(sender, output[1], &size, key, KEY_SIZE));
  look();
  need(EVP_PKEY_decrypt_init(receiver));
  need(EVP_PKEY_decrypt(receiver, exported[0], &received, output[1], size));
}

#define LISTER(TYPE, is_keyed)                                                                     \
  static void list_##TYPE(TYPE *each, void *kind) {                                                \
    if (is_keyed)                                                                                  \
      printf("%s/%s\n", (const char *)kind, TYPE##_get0_name(each));                               \
  }
LISTER(EVP_CIPHER, EVP_CIPHER_get_key_length(each) > 0)
LISTER(EVP_MD, EVP_MD_get_block_size(each) > 0 && !EVP_MD_xof(each))
LISTER(EVP_MAC, 1)
LISTER(EVP_KDF, 1)
LISTER(EVP_RAND, strstr(EVP_RAND_get0_name(each), "DRBG"))
LISTER(EVP_SKEYMGMT, 1)
LISTER(EVP_SIGNATURE, 1)
LISTER(EVP_KEYEXCH, 1)
LISTER(EVP_KEM, 1)
LISTER(EVP_ASYM_CIPHER, 1)

#define KINDS(EACH)                                                                                \
  EACH(EVP_CIPHER, cipher)                                                                         \
  EACH(EVP_MD, digest)                                                                             \
  EACH(EVP_MAC, mac)                                                                               \
  EACH(EVP_KDF, kdf)                                                                               \
  EACH(EVP_RAND, generator)                                                                        \
  EACH(EVP_SKEYMGMT, symmetric_key)                                                                \
  EACH(EVP_SIGNATURE, signature)                                                                   \
  EACH(EVP_KEYEXCH, exchange)                                                                      \
  EACH(EVP_KEM, encapsulation)                                                                     \
  EACH(EVP_ASYM_CIPHER, public_cipher)

int main(int argc, char **argv) {
  need(OSSL_PROVIDER_load(NULL, "default") && OSSL_PROVIDER_load(NULL, "legacy"));
  if (argc == 1) {
#define LIST(TYPE, kind) TYPE##_do_all_provided(NULL, list_##TYPE, #kind);
    KINDS(LIST)
    return 0;
  }
  load(argv[1], key, KEY_SIZE);
  load(argv[2], text, TEXT_SIZE);
  // The halves of an XTS key must differ.
  for (int at = KEY_SIZE; at < MOST_KEY; at++)
    ((volatile uint8_t *)key)[at] = key[at % KEY_SIZE] + at;
  prepare_draws();
  const char *algorithm = getenv("ALGORITHM");
#define USE(TYPE, kind)                                                                            \
  if (strncmp(algorithm, #kind "/", sizeof #kind) == 0)                                            \
    use_##kind(algorithm + sizeof #kind);
  KINDS(USE)
  look();
  emit(output, sizeof output);
}
