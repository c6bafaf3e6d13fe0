// Usage: caller KEY_FILE. An ordinary program that uses libsodium, and wipes its own key.
#include <fcntl.h>
#include <sodium.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static const unsigned char text[64], nonce[crypto_secretbox_NONCEBYTES];
  unsigned char key[crypto_secretbox_KEYBYTES];
  struct {
    unsigned char public_key[crypto_scalarmult_BYTES], box[sizeof text + crypto_secretbox_MACBYTES];
  } output;
  if (argc != 2 || sodium_init() < 0 ||
      read(open(argv[1], O_RDONLY), key, sizeof key) != sizeof key)
    return 1;
  crypto_scalarmult_base(output.public_key, key);
  crypto_secretbox_easy(output.box, text, sizeof text, nonce, key);
  sodium_memzero(key, sizeof key);
  return write(STDOUT_FILENO, &output, sizeof output) != sizeof output;
}
