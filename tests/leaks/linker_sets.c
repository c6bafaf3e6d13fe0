// Functions and keys are registered in sections, and found between the linker's bounds.
#include "case.h"

#define IN(name) __attribute__((used, section(name)))

struct slot {
  int number;
  uint8_t key[KEY_SIZE];
};

IN("slots") static struct slot first = {1};
IN("slots") static struct slot second = {2}; // expect: secret
IN("slots") static struct slot third = {3};
extern struct slot __start_slots[], __stop_slots[];

IN(".apart") static uint8_t derived[KEY_SIZE]; // expect: secret

static void invert(const uint8_t *key) {
  for (int i = 0; i < KEY_SIZE; i++)
    derived[i] = ~key[i];
}

static void rotate_first(const uint8_t *key) { derived[0] += key[1]; }

typedef void hook(const uint8_t *);
IN("hooks") static hook *const one = invert;
IN("hooks") static hook *const other = rotate_first;
extern hook *const __start_hooks[], *const __stop_hooks[];

int main(int argc, char **argv) {
#pragma tainter cryptotag(second.key)
  load(argv[1], second.key, KEY_SIZE);
  const uint8_t slots = __stop_slots - __start_slots + 10 * third.number;
  emit(&slots, 1);
  for (const struct slot *slot = __start_slots; slot < __stop_slots; slot++)
    if (slot->number == 2) {
      __start_hooks[__start_hooks[0] != invert](slot->key);
      __stop_hooks[-1 - (__start_hooks[0] != invert)](slot->key);
    }
  return finish(argv[2], derived);
}
