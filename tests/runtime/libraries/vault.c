#include "vault.h"

#include "case.h"

struct vault {
  uint8_t key[KEY_SIZE];
};

struct vault *vault_new(const uint8_t *key) {
#pragma tainter cryptotag(key)
  return memcpy(malloc(sizeof(struct vault)), key, KEY_SIZE);
}

int vault_clone(struct vault **clone, const struct vault *vault) {
  *clone = malloc(sizeof **clone);
  **clone = *vault;
  return 0;
}

void vault_begin(struct vault_state *state, const struct vault *vault) {
  state->hidden = memcpy(malloc(KEY_SIZE), vault->key, KEY_SIZE);
}

void vault_seal(const struct vault_state *state, uint8_t *text, size_t size) {
  stream_xor(text, text, size, state->hidden);
}

uint8_t *vault_export(const struct vault *vault) {
  return memcpy(malloc(KEY_SIZE), vault->key, KEY_SIZE); // expect: declassified caller_memory
}

void vault_rekey(struct vault *vault, void (*update)(uint8_t *key, size_t size)) {
  update(vault->key, KEY_SIZE); // expect: declassified caller_memory
}

void vault_mix(const struct vault *vault, uint8_t *text, size_t size, void *room) {
  uint8_t **copy = room;
  *copy = malloc(2 * KEY_SIZE); // expect: secret, no declassified
  stream_xor(text, text, size, memcpy(*copy + KEY_SIZE, vault->key, KEY_SIZE));
  free(*copy);
}

void vault_free(struct vault *vault) { free(vault); }

int vault_print(const uint8_t *data, size_t size) { // expect: gate guarded
  return write(STDOUT_FILENO, data, size) != (ssize_t)size;
}
