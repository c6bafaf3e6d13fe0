// No writable byte of the process says which pages a domain has.
#include "domains.h"

static int writable_copies(volatile uintptr_t inverted) {
  FILE *maps = fopen("/proc/self/maps", "r");
  char line[512], rights[8];
  int copies = 0;
  for (uintptr_t at = 0, end = 0; fgets(line, sizeof line, maps);) {
    CHECK(sscanf(line, "%lx-%lx %7s", &at, &end, rights) == 3);
    if (rights[1] == 'w' && !strstr(line, "[stack]") && is_readable((void *)at))
      for (; at < end; at += sizeof at)
        copies += *(uintptr_t *)at == ~inverted;
  }
  return copies;
}

int main(void) {
  static void *volatile ordinary;
  const struct room room = new_room();
  CHECK(keymoat_domain_begin(room.domain, READ_WRITE) == 0);
  CHECK(writable_copies(~(uintptr_t)room.bytes) == 0);
  ordinary = room.bytes;
  CHECK(writable_copies(~(uintptr_t)room.bytes) > 0);
}
