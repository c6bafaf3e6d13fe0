// One digest body serves a key and a message, and one pool lends its numbers to whoever asks.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_summaries.dl
// flags: --keymoat-tags=@modular_summaries.toml
#include "case.h"

struct digest {
  const char *name;
  uint8_t state[KEY_SIZE];
};

static void absorb(struct digest *digest, const uint8_t *data) {
  for (int i = 0; i < KEY_SIZE; i++)
    digest->state[i] = digest->state[(i + 31) % KEY_SIZE] * 5 + data[i];
}

static void squeeze(struct digest *digest, uint8_t *out) { memcpy(out, digest->state, KEY_SIZE); }

static void hash(uint8_t *out, const uint8_t *data) {
  struct digest digest = {"digest"};
  absorb(&digest, data);
  squeeze(&digest, out);
}

struct number {
  uint8_t *limbs;
};

static struct number *from_pool(void) {
  static struct number pool[2];
  static int used;
  pool[used].limbs = malloc(KEY_SIZE); // expect: secret heap
  return &pool[used++];
}

int main(int argc, char **argv) {
  uint8_t subkey[KEY_SIZE];      // expect: secret derived
  uint8_t fingerprint[KEY_SIZE]; // expect: public
  uint8_t text[TEXT_SIZE];
  struct number *key = from_pool();
  load(argv[1], key->limbs, KEY_SIZE);
  load(argv[2], text, sizeof text);
  hash(subkey, key->limbs);
  hash(fingerprint, text);
  finish(argv[2], subkey);
  emit(fingerprint, sizeof fingerprint);
}
