// A binary-only library.
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static const uint8_t *kept;
static volatile size_t key_size = 32;

void vendor_keep(const uint8_t *key) { kept = key; }
uint8_t *vendor_payload(uint8_t *record) { return record + 8; }
long vendor_fill(int file, uint8_t *into) { return read(file, into, key_size); }

void vendor_seal(uint8_t *text) {
  uint8_t pad[32];
  memcpy(pad, kept, key_size);
  for (size_t i = 0; i < sizeof pad; i++)
    text[i] ^= pad[i] + kept[0];
  explicit_bzero(pad, sizeof pad);
}
