// An ordinary program on OpenSSL, which loads a private key and signs with it.
// Usage: loaders WAY KEY_FILE PASSPHRASE_FILE
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/ssl.h>
#include <openssl/store.h>
#include <openssl/ui.h>

#include "case.h"

enum { SEQUENCE = 0x30 };

static const char *path, *passphrase_path;
static unsigned char own_copy[1 << 14];

static int read_whole(const char *from, void *buffer, int size) {
  const int file = open(from, O_RDONLY), length = (int)read(file, buffer, size);
  close(file);
  return length;
}

static int ask(char *buffer, int size, int, void *) {
  return read_whole(passphrase_path, buffer, size);
}

static BIO *file(void) { return BIO_new_file(path, "rb"); }

static EVP_PKEY *wrap(int kind, void *legacy) {
  EVP_PKEY *key = EVP_PKEY_new();
  return EVP_PKEY_assign(key, kind, legacy) ? key : NULL;
}

// The application reads the bytes of a certificate, so those must be ordinary.
static int is_legible(X509 *certificate) {
  const unsigned char *name = NULL;
  size_t size = 0;
  return certificate && X509_NAME_get0_der(X509_get_subject_name(certificate), &name, &size) &&
         *name == SEQUENCE && *X509_get0_serialNumber(certificate)->data != 0;
}

static EVP_PKEY *by_pem(void) { return PEM_read_bio_PrivateKey(file(), NULL, ask, NULL); }

static EVP_PKEY *by_pipe(void) {
  int ends[2];
  const int size = read_whole(path, own_copy, sizeof own_copy);
  if (pipe(ends) != 0 || write(ends[1], own_copy, size) != size || close(ends[1]) != 0)
    return NULL;
  return PEM_read_bio_PrivateKey(BIO_new_fd(ends[0], BIO_CLOSE), NULL, ask, NULL);
}

static EVP_PKEY *by_server(void) {
  SSL_CTX *server = SSL_CTX_new(TLS_server_method());
  (void)PEM_read_bio_DHparams(file(), NULL, NULL, NULL);
  const int is_loaded = SSL_CTX_use_certificate_chain_file(server, path) &&
                        SSL_CTX_load_verify_file(server, path) &&
                        SSL_CTX_use_PrivateKey_file(server, path, SSL_FILETYPE_PEM) &&
                        is_legible(SSL_CTX_get0_certificate(server));
  return is_loaded ? SSL_CTX_get0_privatekey(server) : NULL;
}

static EVP_PKEY *by_der(void) { return d2i_PrivateKey_bio(file(), NULL); }
static EVP_PKEY *by_pkcs8(void) { return d2i_PKCS8PrivateKey_bio(file(), NULL, ask, NULL); }
static EVP_PKEY *by_rsa(void) { return wrap(EVP_PKEY_RSA, d2i_RSAPrivateKey_bio(file(), NULL)); }
static EVP_PKEY *by_ec(void) { return wrap(EVP_PKEY_EC, d2i_ECPrivateKey_bio(file(), NULL)); }
static EVP_PKEY *by_pvk(void) { return b2i_PVK_bio(file(), ask, NULL); }
static EVP_PKEY *by_blob(void) { return b2i_PrivateKey_bio(file()); }

static EVP_PKEY *by_memory(void) {
  const unsigned char *cursor = own_copy;
  return d2i_AutoPrivateKey(NULL, &cursor, read_whole(path, own_copy, sizeof own_copy));
}

static EVP_PKEY *by_legacy(void) {
  EVP_PKEY *key = by_pem();
  return EVP_PKEY_is_a(key, "RSA") ? wrap(EVP_PKEY_RSA, EVP_PKEY_get1_RSA(key))
                                   : wrap(EVP_PKEY_EC, EVP_PKEY_get1_EC_KEY(key));
}

static EVP_PKEY *by_pkcs12(void) {
  EVP_PKEY *key = NULL;
  X509 *certificate = NULL;
  read_whole(passphrase_path, own_copy, sizeof own_copy);
  PKCS12_parse(d2i_PKCS12_bio(file(), NULL), (const char *)own_copy, &key, &certificate, NULL);
  return is_legible(certificate) ? key : NULL;
}

static EVP_PKEY *by_store(void) {
  UI_METHOD *prompt = UI_UTIL_wrap_read_pem_callback(ask, 0);
  OSSL_STORE_CTX *store = OSSL_STORE_open(path, prompt, NULL, NULL, NULL);
  EVP_PKEY *key = NULL;
  for (OSSL_STORE_INFO *item = NULL; store && (item = OSSL_STORE_load(store));) {
    if (OSSL_STORE_INFO_get_type(item) == OSSL_STORE_INFO_PKEY)
      key = OSSL_STORE_INFO_get0_PKEY(item);
    else if (!is_legible(OSSL_STORE_INFO_get0_CERT(item)))
      return NULL;
  }
  return key;
}

static const struct {
  const char *name;
  EVP_PKEY *(*load)(void);
} ways[] = {{"pem", by_pem},      {"pipe", by_pipe},     {"server", by_server}, {"der", by_der},
            {"pkcs8", by_pkcs8},  {"rsa", by_rsa},       {"ec", by_ec},         {"pvk", by_pvk},
            {"blob", by_blob},    {"memory", by_memory}, {"legacy", by_legacy}, {"store", by_store},
            {"pkcs12", by_pkcs12}};

int main(int, char **argv) {
  EVP_PKEY *key = NULL;
  path = argv[2], passphrase_path = argv[3];
  OSSL_PROVIDER_load(NULL, "default");
  OSSL_PROVIDER_load(NULL, "legacy");
  for (size_t at = 0; at < sizeof ways / sizeof *ways; at++)
    if (strcmp(argv[1], ways[at].name) == 0)
      key = ways[at].load();
  OPENSSL_cleanse(own_copy, sizeof own_copy);
  checkpoint();
  EVP_MD_CTX *signer = EVP_MD_CTX_new();
  size_t size = sizeof own_copy;
  if (!key || EVP_DigestSignInit(signer, NULL, NULL, NULL, key) <= 0 ||
      EVP_DigestSign(signer, own_copy, &size, (const unsigned char *)"text", 4) <= 0) {
    ERR_print_errors_fp(stderr);
    return 4;
  }
  checkpoint();
}
