#include "safe.h"

#include "case.h"

void safe_cipher_init(struct safe_cipher *cipher, const uint8_t *key) {
#pragma tainter cryptotag(key)
  for (int i = 0; i < KEY_SIZE; i++)
    cipher->schedule[i] = key[i] ^ i;
  cipher->calls = 0;
}

void safe_cipher_xor(struct safe_cipher *cipher, uint8_t *text, size_t size) {
#pragma tainter mxortag(text)
  cipher->calls++;
  stream_xor(text, text, size, cipher->schedule);
}

void safe_box_init(struct safe_box *box, const uint8_t *key) {
#ifdef TWO_DOMAINS
#pragma tainter cryptotag(key, boxes)
#else
#pragma tainter cryptotag(key)
#endif
  memcpy(box->key, key, KEY_SIZE);
  box->name = "box";
}

void safe_box_subkey(const struct safe_box *box, uint8_t *subkey) {
  for (int i = 0; i < KEY_SIZE; i++)
    subkey[i] = box->key[i] * 5 + box->key[(i + 1) % KEY_SIZE];
}

void safe_box_show(const struct safe_box *box, safe_taker *take, void *context) {
  uint8_t *copy = memcpy(malloc(KEY_SIZE), box->key, KEY_SIZE);
  take(copy, KEY_SIZE, context);
  free(copy);
}

static int digit(char letter) { return (letter & 15) + 9 * (letter >> 6); }

void safe_unhex(uint8_t *bytes, const char *text, size_t size) {
  for (size_t i = 0; i < size; i++)
    bytes[i] = digit(text[2 * i]) << 4 | digit(text[2 * i + 1]);
}

void safe_fold(uint8_t *folded, const uint8_t *data, size_t size) {
  uint8_t state[KEY_SIZE] = {0};
  for (size_t i = 0; i < size; i++)
    state[i % KEY_SIZE] += data[i] * 3;
  memcpy(folded, state, sizeof state);
}

uint64_t safe_first_word(const uint8_t *data) {
  uint64_t word = 0;
  memcpy(&word, data, sizeof word);
  return word;
}

static uint8_t remembered[KEY_SIZE];

void safe_remember(const uint8_t *data) { memcpy(remembered, data, sizeof remembered); }
uint8_t safe_recall(size_t at) { return remembered[at]; }

struct safe_reader {
  const uint8_t *data;
  void *context;
};

struct safe_reader *safe_reader_new(const uint8_t *data) {
  struct safe_reader *reader = calloc(1, sizeof *reader);
  reader->data = data;
  return reader;
}

int safe_reader_starts_with(const struct safe_reader *reader, char first) {
  if (reader->data[0] == (uint8_t)first)
    return puts("found");
  return 0;
}

void safe_reader_set_context(struct safe_reader *reader, void *context) {
  reader->context = context;
}

void *safe_reader_context(const struct safe_reader *reader) { return reader->context; }
