// A builder puts a key into its secure block only if it is told to, as it is in a scope. And a
// function that hands out a pointer to a key gives its caller a copy, which that caller wipes.
// flags: --keymoat-analysis=modular --keymoat-rules=@modular_exports.dl
#include "case.h"

struct builder {
  uint8_t *common, *secure;
};

static uint8_t *make_secure(void) { return malloc(KEY_SIZE); } // expect: secret scope

static uint8_t *reserve(struct builder *builder, int is_secure) {
  if (is_secure)
    return builder->secure = make_secure();
  return builder->common = malloc(KEY_SIZE);
}

static uint8_t *add(struct builder *builder, const char *path) {
  uint8_t *place = reserve(builder, 0);
  load(path, place, KEY_SIZE);
  return place;
}

static uint8_t *add_key(struct builder *builder, const char *path) { return add(builder, path); }

static __attribute__((noinline)) int raw_key(const uint8_t *key, const uint8_t **bytes,
                                             size_t *size) {
  *bytes = key, *size = KEY_SIZE;
  return 1;
}

// A pointer that has been through text is one that the analysis cannot follow.
static int wipe_as_outside_code(const uint8_t *bytes, size_t size) {
  char address[32];
  snprintf(address, sizeof address, "%lu", (unsigned long)bytes);
  const uintptr_t number = strtoul(address, NULL, 10);
  explicit_bzero((void *)number, size); // NOLINT(performance-no-int-to-ptr)
  return is_readable(number);
}

int main(int argc, char **argv) {
  struct builder builder = {0};
  const uint8_t *key = add_key(&builder, argv[1]), *exported = NULL;
  uint8_t copy[KEY_SIZE];
#pragma tainter cryptotag(copy)
  size_t size = 0;
  memcpy(copy, key, KEY_SIZE);
  if (!raw_key(copy, &exported, &size) || size != KEY_SIZE)
    return 4;
  if (!is_readable((uintptr_t)copy) && !wipe_as_outside_code(exported, size))
    return 5;
  return finish(argv[2], copy);
}
