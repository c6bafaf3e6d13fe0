// A container holds records of two kinds. One is filled as bytes and read by its fields, and one
// the other way round.
#include "case.h"

struct user {
  const char *name;
  uint8_t token[KEY_SIZE];
};

struct session {
  struct user *user;
  uint8_t secret[KEY_SIZE], more[8];
};

struct shelf {
  void *items[2];
  size_t sizes[2];
};

struct hook {
  void *data;
};

static void put(struct shelf *shelf, int at, void *item, size_t size) {
  shelf->items[at] = item;
  shelf->sizes[at] = size;
}

static void *get(const struct shelf *shelf, int at) { return shelf->items[at]; }

static void show(const void *data) { __asm__ volatile("" : : "r"(data) : "memory"); }

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  struct shelf shelf;
  uint8_t *bytes = calloc(argc, sizeof(struct user) / 2);
  memcpy(bytes + sizeof(char *), key, sizeof key);
  put(&shelf, 0, bytes, sizeof(struct user));
  struct session *session = calloc(1, sizeof *session);
  put(&shelf, 1, session, sizeof *session);

  uint8_t token[KEY_SIZE];            // expect: secret
  uint8_t image[sizeof *session - 8]; // expect: secret
  const struct user *user = get(&shelf, 0);
  memcpy(token, user->token, sizeof token);
  const struct hook hook = {session};
  memcpy(((struct session *)hook.data)->secret, key, sizeof key);
  show(((struct session *)get(&shelf, 1))->user);
  for (size_t i = 0; i < sizeof image; i++)
    image[i] = ((uint8_t *)hook.data)[i + 8];
  show(image), show(token);
  free(bytes), free(session);
  return finish(argv[2], key);
}
