// Usage: printer KEY_FILE. Writes its key out on purpose, through a buffer of libc's.
#include "case.h"

int main(int argc, char **argv) {
  char key[KEY_SIZE + 1] = "";
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  return dprintf(open("/dev/null", O_WRONLY), "%s", key) < 0;
}
