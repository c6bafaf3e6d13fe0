// A pointer to the key is hidden in each of the ways that C programs have.
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>

#include "case.h"

struct link {
  struct link *next;
};
struct entry {
  long number;
  uint8_t *key;
  struct link link;
};
struct packet {
  size_t size;
  uint8_t *name, data[];
};
union word {
  uintptr_t number;
  uint8_t *pointer;
};

static uint8_t *fresh_copy(const uint8_t *from) { return memcpy(malloc(KEY_SIZE), from, KEY_SIZE); }

static uint8_t *last_of(int count, ...) {
  va_list first, second;
  uint8_t *found = NULL;
  va_start(first, count);
  va_copy(second, first);
  while (count--)
    found = va_arg(second, uint8_t *);
  va_end(first), va_end(second);
  return found;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);

  const union word tagged = {(uintptr_t)fresh_copy(key) | 1};
  const union word untagged = {tagged.number & ~(uintptr_t)1};
  struct entry entry = {1, fresh_copy(untagged.pointer)}, twin, bytewise;
  struct link *link = &entry.link;
  twin = *(struct entry *)((char *)link - offsetof(struct entry, link));
  for (size_t i = 0; i < sizeof twin; i++)
    ((char *)&bytewise)[i] = ((char *)&twin)[i];

  struct packet *packet = malloc(sizeof *packet + KEY_SIZE); // expect: secret
  packet->name = (uint8_t *)strdup(argv[2]);                 // expect: public
  memcpy(packet + 1, fresh_copy(bytewise.key), KEY_SIZE);

  uint8_t *_Atomic shared = NULL, *expected = NULL;
  atomic_compare_exchange_strong(&shared, &expected, fresh_copy(packet->data));
  uint8_t *hidden = last_of(7, NULL, NULL, NULL, NULL, NULL, NULL, atomic_exchange(&shared, NULL));
  __asm__("" : "+r"(hidden));
  return finish((char *)packet->name, fresh_copy(hidden));
}
