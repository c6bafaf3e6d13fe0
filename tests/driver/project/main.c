#include <keymoat.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cipher.h"

static volatile const unsigned char *forge(const void *pointer) {
  char text[32];
  snprintf(text, sizeof text, "%lx", (unsigned long)pointer);
  return (volatile const unsigned char *)strtoul(text, NULL, 16);
}

int main(int argc, char **argv) {
  unsigned char key[KEY_SIZE], text = 0;
  KEYMOAT_CRYPTOTAG(key);
  KEYMOAT_MXORTAG(text);
  memset(key, 0xa5, sizeof key);
  if (argc > 1 && strcmp(argv[1], "snoop") == 0)
    return *forge(key) != 0xa5;
  seal(&text, key);
  printf("%02x\n", text);
  return 0;
}
