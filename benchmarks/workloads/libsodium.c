// libsodium's secretstream, in chunks of 4 KiB.
#include <sodium.h>

#include "workload.h"

static crypto_secretstream_xchacha20poly1305_state state;
static unsigned char text[4096], sealed[sizeof text + crypto_secretstream_xchacha20poly1305_ABYTES];

static void push(void) {
  crypto_secretstream_xchacha20poly1305_push(&state, sealed, NULL, text, sizeof text, NULL, 0, 0);
}

int main(void) {
  require(sodium_init() >= 0);
  crypto_secretstream_xchacha20poly1305_init_push(&state, sealed, text);
  return serve_samples(push);
}
