// A key comes through a stream, a line and a pool that other text goes through as well.
// flags: --keymoat-tags=@carriers.toml
// key: hex
#include "case.h"

struct pool {
  char *next;
};
struct note {
  struct note *older;
  char *text;
};

static void *cut(struct pool *pool, size_t size) {
  pool->next += size;
  return pool->next - size;
}

static struct note *read_note(struct pool *pool, const char *path) {
  char *line = NULL;
  size_t room = 0;
  FILE *file = fopen(path, "r");
  if (getline(&line, &room, file) < 2 * KEY_SIZE)
    exit(2);
  struct note *note = cut(pool, sizeof *note);
  note->older = NULL;
  note->text = memcpy(cut(pool, 2 * KEY_SIZE), line, 2 * KEY_SIZE);
  return note;
}

int main(int argc, char **argv) {
  struct pool *pool = malloc(4096);
  pool->next = (char *)pool + 64;
  const struct note *note = read_note(pool, argv[1]);
  size_t *count = malloc(sizeof *count); // expect: public
  *count = !note->older;
  uint8_t key[2 * KEY_SIZE]; // expect: secret
  memcpy(key, note->text, sizeof key);
  return *count ? finish(argv[2], key) : 4;
}
