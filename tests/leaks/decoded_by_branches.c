// The key is decoded from a stream, by way of a search and a switch, so what was read is its origin.
// key: hex
#include "case.h"

#include <stdio.h>

static int place_of(char digit) {
  for (int place = 0; place < 16; place++)
    if ("0123456789abcdef"[place] == digit)
      return place;
  return -1;
}

static int is_letter(char digit) {
  switch (digit) {
  case 'a' ... 'f':
    return 1;
  default:
    return 0;
  }
}

static int next_digit(FILE *file) {
  const int digit = fgetc(file);
  return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  char searched[2 * KEY_SIZE]; // expect: secret origin
  char switched[KEY_SIZE];     // expect: secret origin
  load(argv[1], searched, sizeof searched);
  load(argv[1], switched, sizeof switched);
  FILE *file = fopen(argv[1], "r");
  for (int i = 0; i < 8; i++) {
    key[i] = place_of(searched[2 * i]) << 4 | place_of(searched[2 * i + 1]);
    key[8 + i] = is_letter(switched[i]);
    const int high = fgetc(file);
    key[16 + i] = high * 16 + fgetc(file);
    key[24 + i] = next_digit(file);
  }
  const int status = finish(argv[2], key);
  return fclose(file) || status;
}
