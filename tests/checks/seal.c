// Usage: seal KEY_FILE. Encrypts a block of zeros under two subkeys, and prints it.
#include <sys/random.h>

#include "case.h"

uint8_t schedule[2 * KEY_SIZE];
int key_parity;

void checkpoint(void) {}

__attribute__((noinline)) uint8_t *derive(const uint8_t *key) {
  uint8_t *subkey = malloc(KEY_SIZE), salt[KEY_SIZE];
  if (getrandom(salt, sizeof salt, 0) != sizeof salt)
    exit(4);
  for (int i = 0; i < KEY_SIZE; i++)
    subkey[i] = key[i] * 3 + salt[i];
  return subkey;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE] = {0};
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
#ifdef ONE_TAG_TOO_MANY
#pragma tainter publictag(schedule)
#endif
  load(argv[1], key, sizeof key);
  for (int i = 0; i < 2 * KEY_SIZE; i++)
    schedule[i] = key[i % KEY_SIZE] + i + 1;
#ifdef KEEPS_A_VERDICT
#pragma tainter publictag(key_parity)
  *(volatile int *)&key_parity = key[0] % 4;
#endif
  stream_xor(text, text, sizeof text, derive(key));
  stream_xor(text, text, sizeof text, schedule);
  emit(text, sizeof text);
}
