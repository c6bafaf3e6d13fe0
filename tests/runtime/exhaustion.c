// A full heap gives ENOMEM, never an ordinary block, and has room again after a `free`.
// status: 0
// plain status: 9
#include <errno.h>
#include <sys/resource.h>

#include "misuse.h"

int main(int argc, char **argv) {
  if (argc == 1) { // With so few addresses, the runtime reserves a small heap.
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){200 << 20, 200 << 20}) == 0);
    execl(argv[0], argv[0], "again", NULL);
  }
  uint8_t *last = NULL, *block = NULL;
  for (errno = 0; (block = malloc(1 << 18)); last = block) {
#pragma tainter cryptotag(block)
    CHECK(!is_readable(block));
  }
  CHECK(errno == ENOMEM && last && !realloc(last, 1 << 24) && errno == ENOMEM);
  free(last);
  block = malloc(1 << 18);
#pragma tainter cryptotag(block)
  CHECK(block && !is_readable(block));
}
