// The state of a generator is secret if one of its outputs hides a key.
#include <sys/random.h>

#include "case.h"

static uint64_t key[4];
static uint64_t for_nonces[2]; // expect: secret random
static uint64_t for_keys[2];   // expect: secret
static uint64_t for_ivs[2];    // expect: public
static uint64_t session[4], for_requests[2];

static void generate(uint64_t *state, uint64_t *out) {
  for (int i = 0; i < 4; i++) {
    state[0] = rotate(state[0], 7) * 0x9e3779b97f4a7c15 + state[1];
    state[1] ^= rotate(state[0], 29);
    out[i] = state[0] * state[1];
  }
}

int main(int argc, char **argv) {
  uint64_t nonce[4]; // expect: secret
  uint64_t salt[4];  // expect: public, declassified emitted
  uint64_t iv[4];    // expect: public
  uint64_t id[4];    // expect: public
  uint64_t signature[4], request[8];
#pragma tainter cryptotag(session)
#pragma tainter cryptotag(key)
#pragma tainter publictag(signature)
  load(argv[1], key, sizeof key);
  getrandom(for_nonces, sizeof for_nonces, 0);
  getentropy(for_ivs, sizeof for_ivs);
  getentropy(for_keys, sizeof for_keys);
  getentropy(for_requests, sizeof for_requests);
  if (argc > 2)
    load(argv[2], session, sizeof session);
  else
    generate(for_keys, session);
  generate(for_requests, id);
  memcpy(request, id, sizeof id);
  memcpy(request + 4, key, sizeof key);
  generate(for_nonces, nonce);
  generate(for_nonces, salt);
  generate(for_ivs, iv);
  for (int i = 0; i < 4; i++)
    signature[i] = nonce[i] + (salt[i] ^ iv[i]) * key[i];
  emit(salt, sizeof salt);
  emit(iv, sizeof iv);
  emit(signature, sizeof signature);
}
