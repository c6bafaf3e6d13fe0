// Usage: caller KEY_FILE. An ordinary program that uses libhydrogen, and wipes its own key.
#include <fcntl.h>
#include <hydrogen.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static const uint8_t text[64];
  uint8_t key[hydro_secretbox_KEYBYTES], box[sizeof text + hydro_secretbox_HEADERBYTES];
  if (argc != 2 || hydro_init() < 0 || read(open(argv[1], O_RDONLY), key, sizeof key) != sizeof key)
    return 1;
  hydro_secretbox_encrypt(box, text, sizeof text, 0, "examples", key);
  hydro_memzero(key, sizeof key);
  return write(STDOUT_FILENO, box, sizeof box) != sizeof box;
}
