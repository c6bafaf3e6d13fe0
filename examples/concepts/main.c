#include <stdlib.h>
#include <unistd.h>

int main(void) {
  char *key = malloc(16);
  char *pad = malloc(16);
  char *text = malloc(16);
#pragma tainter cryptotag(key)
#pragma tainter mxortag(text)
  if (read(0, key, 16) != 16 || read(0, text, 16) < 0)
    return 1;
  for (int i = 0; i < 16; i++)
    pad[i] = key[i] * 5 + 1;
  sleep(0);
  for (int i = 0; i < 16; i++)
    text[i] ^= pad[i];
  return write(1, text, 16) != 16;
}
