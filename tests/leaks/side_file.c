// No pragma here: a side file tags a field, a parameter, a scalar and a global.
// flags: --keymoat-tags=@side_file.toml
#include "case.h"

typedef struct {
  int uses;
  uint8_t *label;
  uint8_t key[KEY_SIZE];
} session;

static uint8_t *spare_key;

static void mask(uint8_t *text, uint64_t word) {
  for (int i = 0; i < TEXT_SIZE; i++)
    text[i] ^= rotate(word, i % 63 + 1) * 0x9e3779b97f4a7c15 >> 56;
}

int main(int argc, char **argv) {
  session *current = calloc(1, sizeof *current); // expect: secret tagged
  current->label = malloc(TEXT_SIZE);            // expect: public
  spare_key = malloc(KEY_SIZE);                  // expect: secret tagged spare
  uint64_t first_word = 0;                       // expect: secret origin
  load(argv[1], current->key, KEY_SIZE);
  load(argv[1], spare_key, KEY_SIZE);
  load(argv[1], &first_word, sizeof first_word);
  load(argv[2], current->label, TEXT_SIZE);
  if (++current->uses != 1) // expect: no declassified
    return 4;
  mask(current->label, first_word);
  finish(argv[2], current->key);
  emit(current->label, TEXT_SIZE);
}
