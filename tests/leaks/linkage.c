// Aliases, weak symbols, an ifunc, a computed goto, a constructor, and cleanups that may unwind.
// flags: -fexceptions
#include "case.h"

uint8_t key[KEY_SIZE], spare[KEY_SIZE]; // expect: secret key, secret spare
extern uint8_t same_key[KEY_SIZE] __attribute__((alias("key")));
static uint8_t *const through_table[] = {spare + 1, key};
#pragma tainter cryptotag(key)

__attribute__((weak)) void absent(void);
__attribute__((weak)) void copy_key(uint8_t *to, const uint8_t *from) {
  memcpy(to, from, KEY_SIZE);
}
void copy_again(uint8_t *to, const uint8_t *from) __attribute__((alias("copy_key")));

static void invert(uint8_t *data) {
  for (int i = 0; i < KEY_SIZE; i++)
    data[i] = ~data[i];
}
static void (*choose(void))(uint8_t *) { return invert; }
void transform(uint8_t *data) __attribute__((ifunc("choose")));

static void interpret(uint8_t *data, const char *program) {
  static const void *const operations[] = {&&stop, &&add};
  goto *operations[*program++];
add:
  data[0] += data[1];
  goto *operations[*program++];
stop:;
}

__attribute__((constructor)) static void early(void) { spare[0] = key[0]; }
static void release(uint8_t **block) { free(*block); }

int main(int argc, char **argv) {
  __attribute__((cleanup(release))) uint8_t *last = malloc(KEY_SIZE);
  load(argv[1], same_key, sizeof same_key);
  if (absent)
    absent();
  copy_again(through_table[0] - 1, through_table[1]);
  transform(spare);
  interpret(spare, "\1\1");
  copy_key(last, spare);
  return finish(argv[2], last);
}
