// Words of the key pass through variables of pointer type, as in a generic container.
#include "case.h"

static void *cast[4];   // expect: secret
static void *copied[4]; // expect: secret
static void *moved[4];  // expect: secret

int main(int argc, char **argv) {
  uint64_t key[4];
#pragma tainter cryptotag(key)
  uint64_t back[4]; // expect: secret
  load(argv[1], key, sizeof key);
  for (int i = 0; i < 4; i++)
    cast[i] = (void *)key[i]; // NOLINT(performance-no-int-to-ptr)
  memcpy((void *)copied, (void *)cast, sizeof cast);
  for (int i = 0; i < 4; i++)
    moved[i] = copied[3 - i];
  memcpy(back, (void *)moved, sizeof back);
  return finish(argv[2], back);
}
