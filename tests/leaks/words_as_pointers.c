// Words of the key pass through variables of pointer type, as in a generic container.
#include "case.h"

static void *cast[4];    // expect: secret
static void *copied[4];  // expect: secret
static void *moved[4];   // expect: secret
static void *mixed[5];   // expect: secret
static void *shifted[5]; // expect: secret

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
  memcpy((void *)mixed, key, sizeof key);
  mixed[4] = &argc;
  for (int i = 0; i < 5; i++)
    shifted[i] = mixed[4 - i];
  __asm__ volatile("" : : "r"(shifted) : "memory");
  return finish(argv[2], back);
}
