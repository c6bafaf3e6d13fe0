// Usage: curves KEY_FILE. Makes an Ed25519 signature, and runs the Montgomery ladder of X25519.
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static const unsigned char text[64], base_point[crypto_box_PUBLICKEYBYTES] = {9};
  unsigned char key[crypto_sign_SEEDBYTES], signing_key[crypto_sign_SECRETKEYBYTES];
  struct {
    unsigned char signer[crypto_sign_PUBLICKEYBYTES], signature[crypto_sign_BYTES];
    unsigned char agreed[crypto_box_BEFORENMBYTES];
  } output;
  return argc != 2 || sodium_init() < 0 ||
         read(open(argv[1], O_RDONLY), key, sizeof key) != sizeof key ||
         crypto_sign_seed_keypair(output.signer, signing_key, key) ||
         crypto_sign_detached(output.signature, NULL, text, sizeof text, signing_key) ||
         crypto_box_beforenm(output.agreed, base_point, key) ||
         write(STDOUT_FILENO, &output, sizeof output) != sizeof output;
}
