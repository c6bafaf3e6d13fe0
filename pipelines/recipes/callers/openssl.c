// Usage: caller KEY_FILE. An ordinary program that uses OpenSSL, and wipes its own key.
#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static const unsigned char text[64], nonce[12];
  unsigned char key[32], sealed[sizeof text];
  int size = 0;
  EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
  if (argc != 2 || read(open(argv[1], O_RDONLY), key, sizeof key) != sizeof key ||
      !EVP_EncryptInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce) ||
      !EVP_EncryptUpdate(cipher, sealed, &size, text, sizeof text))
    return 1;
  OPENSSL_cleanse(key, sizeof key);
  return write(STDOUT_FILENO, sealed, sizeof sealed) != sizeof sealed;
}
