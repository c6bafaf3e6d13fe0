// A key goes through each kind of stream in memory. One that only has public text stays ordinary.
// flags: -D_GNU_SOURCE
#include "case.h"

struct log {
  uint8_t key[KEY_SIZE];
  char *text;
  size_t size;
};

static ssize_t append(void *cookie, const char *data, size_t size) {
  strncat(cookie, data, size);
  return (ssize_t)size;
}

static void print_hex(FILE *stream, const uint8_t *bytes) {
  for (int i = 0; i < KEY_SIZE; i++)
    fprintf(stream, "%02x", bytes[i]); // expect: no declassified emitted
}

int main(int argc, char **argv) {
  static char fixed[128], appended[128];
  static struct log log;
  uint8_t key[KEY_SIZE], decoded[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  memcpy(log.key, key, KEY_SIZE);

  char *digits = NULL;
  size_t size = 0;
  FILE *growing = open_memstream(&digits, &size); // expect: secret heap
  for (int i = 0; i < 20; i++)
    print_hex(growing, key);
  FILE *logging = open_memstream(&log.text, &log.size); // expect: public
  fputs("a line of the log\n", logging);
  fflush(NULL);
  checkpoint();
  fclose(growing), fclose(logging);
  emit(log.text, log.size);

  FILE *bounded = fmemopen(fixed, sizeof fixed, "w+");
  fwrite(digits + size - 64, 1, 64, bounded);
  free(digits);
  fseek(bounded, 0, SEEK_SET);
  FILE *custom = fopencookie(appended, "w", (cookie_io_functions_t){.write = append});
  for (int next = 0; (next = getc(bounded)) != EOF;)
    putc(next, custom);
  fclose(custom);
  fputs("left for exit to flush", bounded);

  FILE *reading = fmemopen(appended, 64, "r");
  for (int i = 0; i < KEY_SIZE; i++)
    if (fscanf(reading, "%2hhx", &decoded[i]) != 1)
      return 4;
  return finish(argv[2], decoded);
}
