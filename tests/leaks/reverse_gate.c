// A hot function calls out, directly and through a pointer, with secrets in every register and
// with its own public locals as arguments.
#include "case.h"

struct progress {
  long done, total, spare[3];
};

static long report(struct progress now, char *text) {
  checkpoint();
  return snprintf(text, 32, "%ld of %ld;", now.done, now.total);
}

static void stretch(uint64_t *key, void (*look)(void)) { // expect: gate function
  uint64_t a = key[0], b = key[1], c = key[2], d = key[3], table[64];
  char text[32]; // expect: public
  for (int i = 0; i < 64; i++) {
    a += b, d = rotate(d ^ a, 32), c += d, b = rotate(b ^ c, 24);
    table[i] = a ^ key[i % 4];
    key[i % 4] ^= c + table[i / 2] + table[i / 3] + table[i / 4] + table[i / 5];
  }
  stream_xor((uint8_t *)table, (uint8_t *)table, sizeof table, (uint8_t *)key);
  for (int i = 0; i < 16; i++)
    stream_xor((uint8_t *)key, (uint8_t *)table + i, KEY_SIZE, (uint8_t *)table);
  const long size = report((struct progress){1, 2}, text); // expect: gate reverse
  look();                                                  // expect: gate reverse
  emit(text, size);
  key[0] ^= a, key[1] ^= b, key[2] ^= c, key[3] ^= d;
}

int main(int argc, char **argv) {
  uint64_t key[4];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  stretch(key, checkpoint);
  return finish(argv[2], key);
}
