// A secret is formatted by wrappers of libc, which take it through `...`.
// flags: --keymoat-analysis=modular
#include <stdarg.h>

#include "case.h"

static void format(char *out, size_t size, const char *form, ...) {
  va_list arguments;
  va_start(arguments, form);
  vsnprintf(out, size, form, arguments);
  va_end(arguments);
}

static int measure_list(const char *form, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  const int length = vsnprintf(NULL, 0, form, again);
  va_end(again);
  return length;
}

static int measure(const char *form, ...) {
  va_list arguments;
  va_start(arguments, form);
  const int length = measure_list(form, arguments);
  va_end(arguments);
  return length;
}

int main(int argc, char **argv) {
  char key[KEY_SIZE + 1] = {0};
#pragma tainter cryptotag(key)
  char line[2 * KEY_SIZE] = {0}; // expect: secret
  char greeting[16];             // expect: public
  load(argv[1], key, KEY_SIZE);
  for (int i = 0; i < KEY_SIZE; i++)
    key[i] |= 1;
  format(line, sizeof line, "%s!", key);
  format(greeting, sizeof greeting, "%s!", "hello");
  return measure("%s", key) != KEY_SIZE ? 4 : finish(argv[2], line);
}
