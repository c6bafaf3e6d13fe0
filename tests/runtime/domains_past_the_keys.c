// Domains for which no protection key is left are still kept apart.
// status: 0
// plain status: 9
// backend: pkey
// stderr: keymoat: there are too few protection keys for all domains; the rest use mprotect.*
#include "labels.h"

#define TAG(text) _Pragma(#text)
#define DOMAIN(name)                                                                               \
  uint8_t *name = malloc(KEY_SIZE);                                                                \
  TAG(tainter cryptotag(name, name))                                                               \
  FILL(name);                                                                                      \
  CHECK(SEES(name, name) && !is_readable(name) && !SEES(name, earlier) && !SEES(first, name));     \
  earlier = (void *)forge(name);
#define FOUR(prefix) DOMAIN(prefix##0) DOMAIN(prefix##1) DOMAIN(prefix##2) DOMAIN(prefix##3)

int main(void) {
  uint8_t *first = new_key();
  void *earlier = (void *)forge(first);
  FOUR(a) FOUR(b) FOUR(c) FOUR(d) FOUR(e)
}
