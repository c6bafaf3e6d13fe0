// A code cache: one thread writes it while all may run it, and then nobody may read it.
#include "domains.h"

static int runs(void *code) { return sigsetjmp(after_fault, 1) ? 0 : ((int (*)(void))code)(); }

int main(void) {
  const keymoat_domain cache = keymoat_domain_create();
  char *code = keymoat_domain_map(cache, NULL, 4096, READ_WRITE | PROT_EXEC,
                                  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(code && keymoat_domain_begin(cache, READ_WRITE) == 0);
  memcpy(code, "\xb8\x2a\0\0\0\xc3", 6); // return 42;
  CHECK(!runs(code) && keymoat_domain_end(cache) == 0);
  CHECK(keymoat_domain_protect(cache, PROT_READ | PROT_EXEC) == 0);
  CHECK(runs(code) == 42 && access_to(code) == PROT_READ);

  CHECK(keymoat_domain_protect(cache, PROT_EXEC) == 0);
  for (int i = 0; i < 40; i++)
    visit(new_room());
  CHECK(runs(code) == 42 && (!has_keys() || access_to(code) == PROT_NONE));
}
