// An ordinary program that wipes its own copies of the key. Only the library is hardened.
#include <signal.h>

#include "case.h"
#include "vault.h"

static void wipe(volatile uint8_t *data) {
  for (int i = 0; i < KEY_SIZE; i++)
    data[i] = 0;
}

static void update(uint8_t *key, size_t size) { key[size - 1]++; }

static volatile sig_atomic_t ticks;
static void on_tick(int number) { ticks++; }

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE];
  struct vault *clone = NULL;
  struct vault_state state;
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  struct vault *vault = vault_new(key);
  wipe(key);
  vault_rekey(vault, update);
  vault_clone(&clone, vault);
  vault_free(vault);
  uint8_t *exported = vault_export(clone);
  text[0] ^= exported[KEY_SIZE - 1];
  wipe(exported);
  vault_begin(&state, clone);
  vault_seal(&state, text, sizeof text);
  void *room[1];
  vault_mix(clone, text, sizeof text, room);
  signal(SIGALRM, on_tick);
  ualarm(1000, 1000);
  while (ticks < 20) {
    vault_seal(&state, text, sizeof text);
    vault_seal(&state, text, sizeof text);
  }
  ualarm(0, 0);
  checkpoint();
  return vault_print(text, sizeof text);
}
