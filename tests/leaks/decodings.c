// Only the last form of the key is tagged. It was decoded in three steps, and the salt is no
// origin.
// key: hex
#include "case.h"

static const uint8_t digits[128] = {['0'] = 0, 1, 2,          3,  4,  5,  6,  7,
                                    8,         9, ['a'] = 10, 11, 12, 13, 14, 15};

int main(int argc, char **argv) {
  char line[2 * KEY_SIZE], pair[3] = {0}; // expect: secret line origin, secret pair origin
  uint8_t values[KEY_SIZE];               // expect: secret origin
  uint8_t salt[KEY_SIZE];                 // expect: public
  uint8_t key[2 * KEY_SIZE] = {0};
#pragma tainter cryptotag(key)
  load(argv[1], line, sizeof line);
  load(argv[2], salt, sizeof salt);
  for (int i = 0; i < KEY_SIZE; i++)
    values[i] = digits[line[i] & 127];
  for (int i = 0; i < KEY_SIZE; i++)
    key[i / 2] = key[i / 2] << 4 | values[i];
  for (int i = KEY_SIZE / 2; i < KEY_SIZE; i++)
    key[i] = strtoul(memcpy(pair, line + 2 * i, 2), NULL, 16);
  for (int i = 0; i < KEY_SIZE; i++)
    key[KEY_SIZE + i] = key[i] ^ salt[i];
  return finish(argv[2], key + KEY_SIZE);
}
