// The program tags something else. The library's own tag finds the key, and its text.
// key: hex
#include "case.h"
#include "safe.h"

static volatile char other[8];
#pragma tainter cryptotag(other)

int main(int argc, char **argv) {
  char line[2 * KEY_SIZE]; // expect: secret origin
  uint8_t key[KEY_SIZE], text[TEXT_SIZE];
  struct safe_cipher cipher;
  other[0] = (char)argc;
  load(argv[1], line, sizeof line);
  load(argv[2], text, sizeof text);
  safe_unhex(key, line, sizeof key);
  safe_cipher_init(&cipher, key);
  checkpoint();
  safe_cipher_xor(&cipher, text, sizeof text);
  checkpoint();
  emit(text, sizeof text);
}
