// Usage: nonce KEY_FILE. Signs with a nonce, and ends with the number of buffers that a read bug
// could get it from.
#include <sys/random.h>

#include "case.h"

static uint64_t key[4], state[4], nonce[4];

int main(int argc, char **argv) {
  uint64_t signature[4];
#pragma tainter cryptotag(key)
#pragma tainter publictag(signature)
  load(argv[1], key, sizeof key);
#if SOURCE == 1
  getrandom(state, sizeof state, 0);
#elif SOURCE == 2
  fread(state, sizeof state, 1, fopen("/dev/urandom", "r"));
#else
  for (int i = 0; i < 4; i++)
    state[i] = random();
#endif
  for (int i = 0; i < 4; i++) {
    nonce[i] = state[i] * 0x9e3779b97f4a7c15;
    signature[i] = nonce[i] + 12345 * key[i];
  }
  emit(signature, sizeof signature);
  return is_readable((uintptr_t)state) + is_readable((uintptr_t)nonce);
}
