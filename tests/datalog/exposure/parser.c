// A parser that checks each field against the key as it goes, and one that has no use for the key.
#include "case.h"

static uint8_t key[KEY_SIZE];

static uint8_t mix(uint8_t sum, size_t at) { return sum * 31 + key[at % KEY_SIZE]; }

static int parse_fields(const uint8_t *packet) {
  uint8_t sum = 0;
  for (size_t at = 0; packet[at]; at += packet[at])
    sum = mix(sum, at) + key[packet[at + 1]];
  return sum == 7;
}

static int parse_header(const uint8_t *packet) { return packet[packet[0]] == 'k'; }

int main(int argc, char **argv) {
  uint8_t packet[512];
#pragma tainter cryptotag(key, signing)
  load(argv[1], key, sizeof key);
  if (read(STDIN_FILENO, packet, sizeof packet) <= 0 || !parse_header(packet))
    return 1;
  return parse_fields(packet);
}
