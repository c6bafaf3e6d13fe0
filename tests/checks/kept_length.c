// Usage: kept_length KEY_FILE. A caller's variable has a length that depends on the key.
#include "case.h"

static char key[KEY_SIZE + 1];

__attribute__((noinline)) void idle(void) { getppid(); }

int main(int argc, char **argv) {
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  volatile size_t length = strcspn(key, "0123456789");
  idle();
  return length > KEY_SIZE;
}
