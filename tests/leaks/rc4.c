// RC4 never stores a key byte: its state is secret only through the places that it swaps.
#include "case.h"

struct rc4 {
  uint8_t box[256], i, j;
};

static void swap(uint8_t *left, uint8_t *right) {
  uint8_t kept = *left;
  *left = *right;
  *right = kept;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], plaintext[TEXT_SIZE];
  uint8_t ciphertext[TEXT_SIZE]; // expect: public
  static struct rc4 rc4;         // expect: secret global
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[1], key, sizeof key);
  load(argv[2], plaintext, sizeof plaintext);
  for (int i = 0; i < 256; i++)
    rc4.box[i] = i;
  for (int i = 0, j = 0; i < 256; i++) {
    j = (j + rc4.box[i] + key[i % KEY_SIZE]) % 256;
    swap(&rc4.box[i], &rc4.box[j]);
  }
  checkpoint();
  for (int at = 0; at < TEXT_SIZE; at++) {
    rc4.j += rc4.box[++rc4.i];
    swap(&rc4.box[rc4.i], &rc4.box[rc4.j]);
    ciphertext[at] = plaintext[at] ^ rc4.box[(uint8_t)(rc4.box[rc4.i] + rc4.box[rc4.j])];
  }
  checkpoint();
  emit(ciphertext, sizeof ciphertext);
}
