// The key is written as one type and read as another.
#include "case.h"

union slot {
  void *pointer;
  uint64_t number;
};

struct pair {
  uint64_t first, second;
};

struct quad {
  uint64_t a, b, c, d;
};

struct packet {
  uint32_t kind, length;
  uint8_t body[KEY_SIZE];
};

static union slot slots[5], moved[5];

static void show(const void *data) { __asm__ volatile("" : : "r"(data) : "memory"); }

int main(int argc, char **argv) {
  uint64_t key[4];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);

  slots[4].pointer = &argc;
  for (int i = 0; i < 4; i++)
    slots[i].number = key[i];
  for (int i = 0; i < 5; i++)
    moved[i].pointer = slots[i].pointer;

  struct pair *pairs = calloc(2, sizeof *pairs);
  for (int i = 0; i < 2; i++)
    pairs[i].second = key[i];
  static uint64_t last; // expect: secret
  last = ((struct quad *)pairs)->d;

  struct packet packet = {0};
  memcpy(packet.body, key, sizeof key);
  uint8_t copied[sizeof packet]; // expect: secret
  uint8_t walked[sizeof packet]; // expect: secret
  const size_t size = KEY_SIZE + argc;
  memcpy(copied, &packet.length, size);
  for (size_t i = 0; i < size; i++)
    walked[i] = ((uint8_t *)&packet.length)[i];

  show(moved), show(&last), show(copied), show(walked);
  free(pairs);
  return finish(argv[2], key);
}
