// Functions of one number, which would otherwise take a secret to plain code for next to nothing,
// and those that return a real number, which a rule cannot stage.

#include "versions.h"

#include <ctype.h>
#include <stdlib.h>

uint32_t VERSION(htonl)(uint32_t number) { return __builtin_bswap32(number); }
uint16_t VERSION(htons)(uint16_t number) { return __builtin_bswap16(number); }
int VERSION(abs)(int number) { return __builtin_abs(number); }
long VERSION(labs)(long number) { return __builtin_labs(number); }
int VERSION(ffs)(int number) { return __builtin_ffs(number); }
int VERSION(ffsl)(long number) { return __builtin_ffsl(number); }

INLINE int look_up(const int32_t **table, int character) {
  return INT8_MIN <= character && character <= UINT8_MAX ? (*table)[character] : character;
}

int VERSION(tolower)(int character) { return look_up(__ctype_tolower_loc(), character); }
int VERSION(toupper)(int character) { return look_up(__ctype_toupper_loc(), character); }

double VERSION(strtod)(const char *text, const char **end) {
  const size_t length = length_of(text);
  char *stage = __keymoat_stage(part_size(WORD) + part_size(length));
  const char *copy = copy_to_stage(stage + part_size(WORD), text, length);
  const double number = strtod(copy, (char **)stage);
  if (end)
    *end = text + (AS_IT_LIES(word, stage) - (word)copy);
  __keymoat_unstage(stage);
  return number;
}

double VERSION(atof)(const char *text) { return VERSION(strtod)(text, NULL); }
