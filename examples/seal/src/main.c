// Usage: seal KEY_FILE < INPUT > OUTPUT. The key file has 32 hex digits.
#include <stdio.h>
#include <stdlib.h>

#include "cipher.h"

static int read_key(const char *path, uint8_t *key) {
  char line[80];
  FILE *file = fopen(path, "r");
  if (!file)
    return 0;
  int is_read = fgets(line, sizeof line, file) != NULL;
  for (size_t i = 0; is_read && i < KEY_SIZE; i++)
    is_read = sscanf(line + 2 * i, "%2hhx", &key[i]) == 1;
  return fclose(file) == 0 && is_read;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], text[512];
  struct cipher *cipher = argc == 2 && read_key(argv[1], key) ? cipher_new(key) : NULL;
  if (!cipher)
    return EXIT_FAILURE;
  for (size_t size = 0, offset = 0; (size = fread(text, 1, sizeof text, stdin)); offset += size) {
    cipher_apply(cipher, text, size, offset);
    if (fwrite(text, 1, size, stdout) != size)
      break;
  }
  free(cipher);
  return ferror(stdin) || ferror(stdout);
}
