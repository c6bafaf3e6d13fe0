// With its contexts pruned, one cipher body both hashes the key and encrypts the message. The hash
// must not pass for ciphertext.
// flags: --keymoat-rules=@shared_context.dl
// warns: 'text' is tagged mxor, and may receive a secret that no message is mixed into
#include "case.h"

static void encrypt(uint64_t *block, const uint64_t *key) { // expect: no clone
  for (int round = 0; round < 8; round++)
    block[round % 2] = rotate(block[round % 2] + key[round % 4], 9) ^ block[1 - round % 2];
}

static void hash(uint64_t *digest, const uint64_t *key) {
  digest[0] = digest[1] = 0;
  encrypt(digest, key);
}

int main(int argc, char **argv) {
  uint64_t key[4], text[8];
  uint64_t digest[2]; // expect: secret
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  hash(digest, key);
  encrypt(text, key);
  checkpoint();
  emit(text, sizeof text);
}
