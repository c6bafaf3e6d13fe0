// SHA-512 `crypt`, with its default of 5,000 rounds.
#include <crypt.h>

#include "workload.h"

static void hash(void) {
  static struct crypt_data scratch;
  require(crypt_rn("correct horse", "$6$workload", &scratch, sizeof scratch) != NULL);
}

int main(void) { return serve_samples(hash); }
