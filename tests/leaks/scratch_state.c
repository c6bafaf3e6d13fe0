// State that mixes the key with the message gives the key away. Only the output is released.
#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], plaintext[TEXT_SIZE];
  uint8_t whitened[TEXT_SIZE];   // expect: secret
  uint8_t left[8], right[8];     // expect: secret left, secret right
  uint8_t sometimes[KEY_SIZE];   // expect: secret
  uint8_t ciphertext[TEXT_SIZE]; // expect: declassified cancelled
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[1], key, sizeof key);
  load(argv[2], plaintext, sizeof plaintext);
  for (int i = 0; i < TEXT_SIZE; i++)
    whitened[i] = plaintext[i] ^ key[i % KEY_SIZE];
  for (int i = 0; i < KEY_SIZE; i++)
    sometimes[i] = key[i] ^ (argc > 3 ? plaintext[i] : 0);
  stream_xor(ciphertext, whitened, TEXT_SIZE, key);
  for (int i = 0; i < 8; i++)
    left[i] = plaintext[i] ^ key[i], right[i] = plaintext[i] + key[8 + i];
  for (int i = 0; i < 8; i++)
    ciphertext[i] = left[i] * 3 + right[i] * right[i];
  checkpoint();
  uint8_t checksum = 0;
  for (int i = 0; i < TEXT_SIZE; i++)
    checksum += ciphertext[i];
  emit(ciphertext, sizeof ciphertext);
  emit(&checksum, 1);
}
