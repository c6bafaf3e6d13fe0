// Each way of reading a key through stdio, with the stream left open, and then closed.
// key: hex
#define _GNU_SOURCE
#include "case.h"

int main(int argc, char **argv) {
  char key[KEY_SIZE + 1], piece[9], *line = NULL; // expect: secret piece origin
  size_t size = 0;
#pragma tainter cryptotag(key)
  FILE *file = fopen(argv[1], "r");  // expect: secret file
  FILE *other = fopen(argv[2], "r"); // expect: public
  if (fgetc(other) == EOF || !fgets(piece, sizeof piece, file))
    return 4;
  memcpy(key, piece, 8);
  checkpoint();
  for (int i = 8; i < 12; i++)
    key[i] = getc(file);
  if (fread(key + 12, 1, 4, file) != 4 || fscanf(file, "%4s", key + 16) != 1)
    return 5;
  if (getline(&line, &size, file) < 12) // expect: secret origin
    return 6;
  memcpy(key + 20, line, 12);
  free(line);
  checkpoint();
  fclose(file);
  return finish(argv[2], key);
}
