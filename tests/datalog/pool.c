// A pool is one object, and what its allocator keeps beside a block is no origin of the key.
// flags: --keymoat-rules=@pool.dl
#include <stdlib.h>
#include <string.h>

static size_t granule = 16; // expect: public

static char *pool_get(size_t size) {
  size_t rounded = (size + granule - 1) / granule * granule; // expect: public
  char *block = malloc(granule + rounded);                   // expect: secret
  memcpy(block, &rounded, sizeof rounded);
  return block + granule;
}

int main(int argc, char **argv) {
  char *key = pool_get(32), *other = pool_get(32);
#pragma tainter cryptotag(key)
  other[argc] = 1; // expect: crypto
  key[argc] = 2;
}
