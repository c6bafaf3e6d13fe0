// The library shows a secret to a callback, which copies it to its context.
#include "case.h"
#include "safe.h"

static void take(const uint8_t *key, size_t size, void *context) {
  for (size_t i = 0; i < size; i++)
    ((uint8_t *)context)[i] = key[i];
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  uint8_t taken[KEY_SIZE]; // expect: secret
  struct safe_box box;
  load(argv[1], key, sizeof key);
  safe_box_init(&box, key);
  safe_box_show(&box, take, taken);
  return finish(argv[2], taken);
}
