// Keys passed and returned by value: in registers, on the stack, and past the sixth argument.
#include "case.h"

struct key {
  uint64_t words[4];
};
struct half {
  uint32_t words[4];
};

static struct key read_key(const char *path) {
  struct key key; // expect: no secret caller
  load(path, &key, sizeof key);
  return key;
}

static struct half fold(struct key key) {
  struct half half; // expect: secret
  for (int i = 0; i < 4; i++)
    half.words[i] = key.words[i] ^ key.words[i] >> 32;
  checkpoint();
  return half;
}

static uint64_t xtea(int a, int b, int c, int d, int e, int rounds, uint64_t block, struct half key) {
  uint32_t left = block, right = block >> 32, sum = a + b + c + d + e;
  while (rounds--) {
    left += ((right << 4 ^ right >> 5) + right) ^ (sum + key.words[sum & 3]);
    sum += 0x9e3779b9;
    right += ((left << 4 ^ left >> 5) + left) ^ (sum + key.words[sum >> 11 & 3]);
  }
  return (uint64_t)right << 32 | left;
}

int main(int argc, char **argv) {
  uint64_t plaintext[8], ciphertext[8]; // expect: public
  struct key key = read_key(argv[1]);
#pragma tainter cryptotag(key)
#pragma tainter mxortag(plaintext)
  load(argv[2], plaintext, sizeof plaintext);
  for (int i = 0; i < 8; i++)
    ciphertext[i] = xtea(0, 0, 0, 0, 0, 32, plaintext[i], fold(key));
  checkpoint();
  emit(ciphertext, sizeof ciphertext);
}
