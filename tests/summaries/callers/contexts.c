// The library's schedules lie in the program's stack, heap and globals.
#include "case.h"
#include "safe.h"

static struct safe_box box; // expect: secret

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE];
#pragma tainter cryptotag(key)
  uint8_t subkey[KEY_SIZE];                      // expect: secret
  struct safe_cipher near;                       // expect: secret
  struct safe_cipher *far = malloc(sizeof *far); // expect: secret
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  safe_box_init(&box, key);
  safe_box_subkey(&box, subkey);
  safe_cipher_init(&near, subkey);
  safe_cipher_init(far, key);
  checkpoint();
  safe_cipher_xor(&near, text, sizeof text);
  safe_cipher_xor(far, text, sizeof text);
  checkpoint();
  emit(text, sizeof text);
  free(far);
}
