// Containers copy what they are given. Their copies of the key are protected, and those of the message
// are not, unless a key may be added to one later.
#include "case.h"

struct entry {
  struct entry *next;
  uint8_t *data;
};

struct note {
  uint8_t *text;
};

struct basket {
  uint8_t *bytes;
};

static void *xmalloc(size_t size) {
  void *block = malloc(size);
  if (!block)
    abort();
  return block;
}

static struct entry *push(struct entry *next, const void *data, size_t size) {
  struct entry *entry = xmalloc(sizeof *entry);
  uint8_t *copy = xmalloc(size);
  memcpy(copy, data, size);
  *entry = (struct entry){next, copy};
  return entry;
}

static void set(struct note *note, const void *text, size_t size) {
  note->text = malloc(size);
  if (note->text)
    memcpy(note->text, text, size);
}

static void start(struct basket *basket, const void *first) {
  basket->bytes = malloc(2 * (size_t)KEY_SIZE);
  memcpy(basket->bytes, first, KEY_SIZE);
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[TEXT_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  load(argv[2], text, sizeof text);
  const void *items[] = {key, text};
  struct entry *list = NULL;
  struct note notes[2];
  struct basket baskets[2];
  for (int i = 0; i < 2; i++) {
    list = push(list, items[i], KEY_SIZE);
    set(&notes[i], items[i], KEY_SIZE);
    start(&baskets[i], items[i]);
  }
  memcpy(baskets[1].bytes + KEY_SIZE, notes[0].text, KEY_SIZE);
  if (!is_readable((uintptr_t)list->data) || !is_readable((uintptr_t)notes[1].text))
    return 1;
  return finish(argv[2], list->next->data);
}
