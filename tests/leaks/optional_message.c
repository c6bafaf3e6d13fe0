// A scratch block that gets a message on only some paths may hold bare key stream.
#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], header[KEY_SIZE], block[KEY_SIZE];
  uint8_t subkey[KEY_SIZE]; // expect: secret
  uint8_t sealed[KEY_SIZE]; // expect: public
#pragma tainter cryptotag(key)
#pragma tainter mxortag(header)
  load(argv[1], key, sizeof key);
  load(argv[2], header, sizeof header);

  memset(block, 0, sizeof block);
  if (argc > 3)
    memcpy(block, header, sizeof block);
  for (int i = 0; i < KEY_SIZE; i++)
    subkey[i] = block[i] ^ key[i];

  uint8_t padded[KEY_SIZE] = {0};
  for (int i = 0; i < KEY_SIZE; i++)
    padded[i] = header[i];
  for (int i = 0; i < KEY_SIZE; i++)
    sealed[i] = padded[i] ^ (uint8_t)(key[i] * 3 + 1);
  emit(sealed, sizeof sealed);

  const int sink = open("/dev/null", O_WRONLY);
  const int written = write(sink, subkey, sizeof subkey) == sizeof subkey;
  checkpoint();
  return !written;
}
