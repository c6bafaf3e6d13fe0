// AES-256 by the book, with an S-box that is computed at run time. Only the plaintext is tagged.
// modular protects its output: `twice` serves both the key and the S-box
#include "case.h"

static uint8_t sbox[256]; // expect: public

static uint8_t twice(uint8_t x) { return x << 1 ^ (x & 0x80 ? 0x1b : 0); }

static void make_sbox(void) {
  uint8_t powers[255];
  for (int i = 0, x = 1; i < 255; i++, x ^= twice(x))
    powers[i] = x;
  sbox[0] = 0x63;
  for (int i = 0; i < 255; i++) {
    unsigned spread = powers[(255 - i) % 255];
    spread ^= spread << 1 ^ spread << 2 ^ spread << 3 ^ spread << 4;
    sbox[powers[i]] = spread ^ spread >> 8 ^ 0x63;
  }
}

struct aes {
  int rounds;
  uint8_t schedule[240];
};

static void expand(struct aes *aes, const uint8_t *key) {
  aes->rounds = 14;
  memcpy(aes->schedule, key, KEY_SIZE);
  for (int at = KEY_SIZE, constant = 1; at < 240; at += 4) {
    for (int i = 0; i < 4; i++) {
      uint8_t byte = aes->schedule[at - 4 + (at % 32 ? i : (i + 1) % 4)];
      aes->schedule[at + i] = aes->schedule[at - 32 + i] ^ (at % 16 ? byte : sbox[byte]);
    }
    if (at % 32 == 0)
      aes->schedule[at] ^= constant, constant *= 2;
  }
}

static void encrypt_block(const struct aes *aes, uint8_t *out, const uint8_t *in) {
  uint8_t state[16], moved[16]; // expect: secret state, secret moved
  memcpy(state, in, sizeof state);
  for (int round = 0; round < aes->rounds; round++) { // expect: no declassified
    for (int i = 0; i < 16; i++)
      moved[i * 13 % 16] = sbox[state[i] ^ aes->schedule[16 * round + i]];
    for (int i = 0; i < 16; i++) {
      const uint8_t *column = moved + i / 4 * 4;
      uint8_t mixed = twice(moved[i] ^ column[(i + 1) % 4]) ^ column[0] ^ column[1] ^ column[2];
      state[i] = round == aes->rounds - 1 ? moved[i] : moved[i] ^ mixed ^ column[3];
    }
  }
  for (int i = 0; i < 16; i++)
    out[i] = state[i] ^ aes->schedule[16 * aes->rounds + i];
  memset(state, 0, sizeof state);
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], plaintext[TEXT_SIZE];
  uint8_t ciphertext[TEXT_SIZE];         // expect: declassified cancelled
  struct aes *aes = malloc(sizeof *aes); // expect: secret derived heap
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[1], key, sizeof key);
  load(argv[2], plaintext, sizeof plaintext);
  make_sbox();
  expand(aes, key);
  for (int at = 0; at < TEXT_SIZE; at += 16) {
    encrypt_block(aes, ciphertext + at, plaintext + at);
    checkpoint();
  }
  free(aes);
  checkpoint();
  emit(ciphertext, sizeof ciphertext);
}
