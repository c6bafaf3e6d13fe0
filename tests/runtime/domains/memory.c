// Blocks, mappings, and what is refused.
#include "domains.h"

static void blocks(keymoat_domain domain) {
  enum { COUNT = 600 };
  static char *all[COUNT];
  static size_t sizes[COUNT];
  unsigned chance = 1;
  CHECK(keymoat_domain_begin(domain, READ_WRITE) == 0);
  for (int step = scaled(6000); step > 0; step--) {
    const int at = rand_r(&chance) % COUNT;
    for (size_t i = 0; i < sizes[at]; i++)
      CHECK(all[at][i] == (char)(at | 1));
    CHECK(keymoat_domain_free(domain, all[at]) == 0);
    sizes[at] = rand_r(&chance) % (1 << rand_r(&chance) % 18);
    CHECK((all[at] = keymoat_domain_malloc(domain, sizes[at])) && (uintptr_t)all[at] % 16 == 0);
    for (size_t i = 0; i < sizes[at]; all[at][i++] = (char)(at | 1))
      CHECK(all[at][i] == 0);
  }
  CHECK(keymoat_domain_end(domain) == 0);
}

static void refusals(struct room room, struct room other) {
  FAILS(keymoat_domain_begin(0, PROT_READ), EINVAL);
  FAILS(keymoat_domain_begin(room.domain, PROT_WRITE), EINVAL);
  FAILS(keymoat_domain_protect(room.domain, PROT_GROWSDOWN), EINVAL);
  FAILS(keymoat_domain_end(room.domain), EPERM);
  FAILS(keymoat_domain_free(room.domain, other.bytes), EINVAL);
  FAILS(keymoat_domain_free(room.domain, room.bytes + 16), EINVAL);
  FAILS(keymoat_domain_unmap(room.domain, room.bytes), EINVAL);
  FAILS(keymoat_domain_limit_keys(0), EINVAL);
  CHECK(!keymoat_domain_malloc(room.domain, SIZE_MAX) && errno == ENOMEM);
  CHECK(!keymoat_domain_map(room.domain, other.bytes, 1, PROT_READ, MAP_FIXED, -1, 0));
  CHECK(keymoat_domain_free(other.domain, other.bytes) == 0);
  FAILS(keymoat_domain_free(other.domain, other.bytes), EINVAL);
}

static void nesting(struct room room) {
  for (int depth = 0; depth < 15; depth++)
    CHECK(keymoat_domain_begin(room.domain, PROT_READ) == 0);
  FAILS(keymoat_domain_begin(room.domain, PROT_READ), EOVERFLOW);
  CHECK(keymoat_domain_end(room.domain) == 0);
  visit(room);
  for (int depth = 14; depth > 0; depth--)
    CHECK(access_to(room.bytes) == PROT_READ && keymoat_domain_end(room.domain) == 0);
  CHECK(access_to(room.bytes) == PROT_NONE);
}

static void read_only_file(keymoat_domain domain, const char *path) {
  const int file = open(path, O_RDONLY);
  CHECK(!keymoat_domain_map(domain, NULL, 4, READ_WRITE, MAP_SHARED, file, 0) && errno == EACCES);
  char *start = keymoat_domain_map(domain, NULL, 4, PROT_READ, MAP_SHARED, file, 0);
  CHECK(start && access_to(start) == PROT_NONE && keymoat_domain_begin(domain, READ_WRITE) == 0);
  CHECK(access_to(start) == PROT_READ && memcmp(start, "\177ELF", 4) == 0);
  CHECK(keymoat_domain_unmap(domain, start) == 0 && access_to(start) == PROT_NONE);
  CHECK(keymoat_domain_end(domain) == 0);
}

int main(int argc, char **argv) {
  CHECK(access_to(malloc(64)) == READ_WRITE);
  const struct room room = new_room();
  blocks(room.domain);
  refusals(room, new_room());
  nesting(room);
  read_only_file(room.domain, argv[0]);
  CHECK(keymoat_domain_protect(room.domain, PROT_READ) == 0 && is_readable(room.bytes));
  CHECK(keymoat_domain_destroy(room.domain) == 0 && !is_readable(room.bytes));
  FAILS(keymoat_domain_destroy(room.domain), EINVAL);

  // The next domain gets the key, and none of the rights.
  const struct room next = new_room();
  visit(next);
  CHECK(access_to(next.bytes) == PROT_NONE);
}
