// A library that keeps keys where its caller says, and one function for each kind of claim.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct safe_cipher {
  uint8_t schedule[32];
  uint32_t calls;
};
struct safe_box {
  uint8_t key[32];
  const char *name;
};
struct safe_reader;
typedef void safe_taker(const uint8_t *key, size_t size, void *context);

void safe_cipher_init(struct safe_cipher *cipher, const uint8_t *key);
void safe_cipher_xor(struct safe_cipher *cipher, uint8_t *text, size_t size);
void safe_box_init(struct safe_box *box, const uint8_t *key);
void safe_box_subkey(const struct safe_box *box, uint8_t *subkey);
void safe_box_show(const struct safe_box *box, safe_taker *take, void *context);

// The library has no secret of its own in these.
void safe_unhex(uint8_t *bytes, const char *text, size_t size);
void safe_fold(uint8_t *folded, const uint8_t *data, size_t size);
uint64_t safe_first_word(const uint8_t *data);
void safe_remember(const uint8_t *data);
uint8_t safe_recall(size_t at);
struct safe_reader *safe_reader_new(const uint8_t *data);
int safe_reader_starts_with(const struct safe_reader *reader, char first);
void safe_reader_set_context(struct safe_reader *reader, void *context);
void *safe_reader_context(const struct safe_reader *reader);
