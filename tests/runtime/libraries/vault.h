// A small library with each kind of edge: a handle, a caller's state, a block for the caller, a
// callback, room to work in, and a function that expects no secret.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct vault;
struct vault_state {
  uint8_t *hidden;
};

struct vault *vault_new(const uint8_t *key);
int vault_clone(struct vault **clone, const struct vault *vault);
void vault_begin(struct vault_state *state, const struct vault *vault);
void vault_seal(const struct vault_state *state, uint8_t *text, size_t size);
uint8_t *vault_export(const struct vault *vault);
void vault_rekey(struct vault *vault, void (*update)(uint8_t *key, size_t size));
void vault_mix(const struct vault *vault, uint8_t *text, size_t size, void *room);
void vault_free(struct vault *vault);
int vault_print(const uint8_t *data, size_t size);
