// Other code holds all but three keys. The domain that was used longest ago gives way, and when
// all three are begun, a fourth is refused.
// backend: pkey
#include "domains.h"

static int key_of(const char *address) {
  FILE *maps = fopen("/proc/self/smaps", "r");
  char line[256];
  int key = -1;
  for (uintptr_t start = 0, end = 0, a = 0, b = 0; fgets(line, sizeof line, maps);) {
    if (sscanf(line, "%lx-%lx ", &a, &b) == 2)
      start = a, end = b;
    if (start <= (uintptr_t)address && (uintptr_t)address < end)
      sscanf(line, "ProtectionKey: %d", &key);
  }
  fclose(maps);
  return key;
}

int main(void) {
  int own[16], count = 0;
  while ((own[count] = pkey_alloc(0, 0)) >= 0)
    count++;
  struct room rooms[] = {new_room(), new_room(), new_room(), new_room()};
  FAILS(keymoat_domain_begin(rooms[0].domain, PROT_READ), EBUSY);
  CHECK(keymoat_domain_protect(rooms[0].domain, PROT_READ) == 0);
  CHECK(access_to(rooms[0].bytes) == PROT_READ && keymoat_domain_protect(rooms[0].domain, 0) == 0);

  for (int i = 0; i < 4; i++)
    pkey_free(own[--count]);
  CHECK(keymoat_domain_limit_keys(3) == 0);
  for (const char *each = "012013"; *each; each++)
    visit(rooms[*each - '0']);
  CHECK(key_of(rooms[0].bytes) && key_of(rooms[1].bytes) && key_of(rooms[3].bytes));
  CHECK(key_of(rooms[2].bytes) == 0 && pkey_alloc(0, 0) > 0);

  pkey_set(own[0], PKEY_DISABLE_WRITE);
  for (int i = 0; i < 3; i++)
    CHECK(keymoat_domain_begin(rooms[i].domain, READ_WRITE) == 0);
  CHECK(pkey_get(own[0]) == PKEY_DISABLE_WRITE);
  FAILS(keymoat_domain_begin(rooms[3].domain, PROT_READ), EBUSY);
  CHECK(access_to(rooms[3].bytes) == PROT_NONE && keymoat_domain_end(rooms[1].domain) == 0);
  CHECK(keymoat_domain_begin(rooms[3].domain, PROT_READ) == 0);
  for (int i = 0; i < 4; i++)
    CHECK(access_to(rooms[i].bytes) == (i == 1 ? PROT_NONE : i == 3 ? PROT_READ : READ_WRITE));
}
