// A program may write its key out. stdio must not keep a copy.
#include <stdarg.h>

#include "case.h"

static void note(FILE *log, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(log, format, arguments);
  va_end(arguments);
}

int main(int argc, char **argv) {
  uint64_t key[4];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  FILE *backup = fopen("/dev/null", "w");
  fwrite(key, 1, sizeof key, backup); // expect: declassified emitted
  checkpoint();
  fprintf(backup, "%lx", key[1]); // expect: declassified emitted
  checkpoint();
  note(backup, "%d %lx %f", 1, key[2], (double)key[3]);
  note(backup, "%s", "public");
  return finish(argv[2], key);
}
