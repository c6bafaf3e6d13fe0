// A key passes through every allocator. The block that each one leaves behind is freed unwiped.
// key: hex
#define _GNU_SOURCE
#include <sys/mman.h>

#include "case.h"

int main(int argc, char **argv) {
  char *key = calloc(1, 2 * KEY_SIZE + 1), *printed = NULL;
#pragma tainter cryptotag(key)
  load(argv[1], key, 2 * KEY_SIZE);
  char *copy = strdup(key);                       // expect: secret
  char *part = strndup(copy, KEY_SIZE);           // expect: secret
  char *name = strdup(argv[2]);                   // expect: public
  if (asprintf(&printed, "%s%s", part, copy) < 0) // expect: secret
    return 4;
  printed = reallocarray(realloc(printed, 1 << 20), 50, 2);
  char *page = mmap(NULL, 5000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  strcpy(page + 4090, printed);
  mprotect(page, 5000, PROT_READ);
  free(key), free(copy), free(part), free(printed);
  finish(name, page + 4090);
  return munmap(page, 5000);
}
