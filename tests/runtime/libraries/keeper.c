// A library that holds a key of its own, for hosts that load it at run time.
#include "misuse.h"
#include "outside.h"

struct keeper {
  uint8_t key[KEY_SIZE];
};

static uint8_t last_key[KEY_SIZE];

struct keeper *keeper_new(void) {
  struct keeper *keeper = (struct keeper *)new_key();
  memcpy(last_key, keeper->key, KEY_SIZE);
  return keeper;
}

int keeper_is_latest(const struct keeper *keeper) {
  return !memcmp(last_key, keeper->key, KEY_SIZE);
}

void keeper_raise(struct keeper *keeper, int number) { outside_raise(keeper->key, number); }

static uint8_t call_from_gate(uint8_t byte, void (*callback)(void)) {
  callback();
  return byte * 3;
}

void keeper_call(struct keeper *keeper, void (*callback)(void)) {
  keeper->key[0] = call_from_gate(keeper->key[1], callback);
}
