// Usage: libsodium [sign|authenticate]. By default, a secretstream in chunks of 4 KiB.
#include <sodium.h>

#include "workload.h"

static crypto_secretstream_xchacha20poly1305_state state;
static unsigned char text[4096], sealed[sizeof text + crypto_secretstream_xchacha20poly1305_ABYTES];

static void push(void) {
  crypto_secretstream_xchacha20poly1305_push(&state, sealed, NULL, text, sizeof text, NULL, 0, 0);
}

static unsigned char signing_key[crypto_sign_SECRETKEYBYTES];

static void sign(void) { crypto_sign_detached(sealed, NULL, text, 64, signing_key); }
static void authenticate(void) { crypto_auth_hmacsha512(sealed, text, sizeof text, signing_key); }

int main(int argc, char **argv) {
  require(sodium_init() >= 0 && crypto_sign_seed_keypair(sealed, signing_key, text) == 0);
  if (argc > 1)
    return serve_samples(strcmp(argv[1], "sign") == 0 ? sign : authenticate);
  crypto_secretstream_xchacha20poly1305_init_push(&state, sealed, text);
  return serve_samples(push);
}
