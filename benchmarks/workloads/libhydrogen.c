// Usage: libhydrogen encrypt|sign
#include <hydrogen.h>

#include "workload.h"

static uint8_t text[4096], sealed[sizeof text + hydro_secretbox_HEADERBYTES];
static hydro_sign_keypair pair;

static void encrypt(void) {
  hydro_secretbox_encrypt(sealed, text, sizeof text, 0, "workload", pair.sk);
}

static void sign(void) { hydro_sign_create(sealed, text, 32, "workload", pair.sk); }

int main(int argc, char **argv) {
  require(argc == 2 && hydro_init() == 0);
  hydro_sign_keygen(&pair);
  return serve_samples(strcmp(argv[1], "sign") == 0 ? sign : encrypt);
}
