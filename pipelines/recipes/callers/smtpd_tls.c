// Two settings of OpenSSL 3 that OpenSMTPD 6.8 has no option for. Link with --wrap for each.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/ssl.h>

SSL *__real_SSL_new(SSL_CTX *context);
RSA *__real_EVP_PKEY_get1_RSA(EVP_PKEY *key);

// libssl wipes its own copy of what the server has read.
SSL *__wrap_SSL_new(SSL_CTX *context) {
  SSL *connection = __real_SSL_new(context);
  if (connection)
    SSL_set_options(connection, SSL_OP_CLEANSE_PLAINTEXT);
  return connection;
}

// The server marks the result, to sign in another process. That must be the key itself, not a copy.
RSA *__wrap_EVP_PKEY_get1_RSA(EVP_PKEY *key) {
  RSA *rsa = __real_EVP_PKEY_get1_RSA(key);
  if (rsa)
    EVP_PKEY_set1_RSA(key, rsa);
  return rsa;
}
