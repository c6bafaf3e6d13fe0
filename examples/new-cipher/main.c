#include <keymoat.h>
#include <stdint.h>
#include <stdio.h>

void wisp_expand(uint64_t schedule[8], const uint8_t key[8]);
void wisp_encrypt(uint64_t *out, const uint64_t *in, const uint64_t schedule[8]);

int main(void) {
  uint8_t key[8];
  uint64_t schedule[8], plaintext = 42, ciphertext = 0;
  KEYMOAT_CRYPTOTAG(key);
  KEYMOAT_MXORTAG(plaintext);
  if (fread(key, sizeof key, 1, stdin) != 1)
    return 1;
  wisp_expand(schedule, key);
  wisp_encrypt(&ciphertext, &plaintext, schedule);
  printf("%016lx\n", ciphertext);
}
