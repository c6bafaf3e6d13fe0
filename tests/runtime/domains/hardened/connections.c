// Each connection's key is in a domain of its own. While one is served, a read bug reaches neither
// the other's key nor, outside a gate, anything that was derived from its own.
#include <keymoat_domains.h>

#include "misuse.h"

struct connection {
  keymoat_domain domain;
  uint8_t *key;
};

static struct connection accept_one(void) {
  const keymoat_domain domain = keymoat_domain_create();
  uint8_t *key = keymoat_domain_malloc(domain, KEY_SIZE); // expect: secret heap
#pragma tainter cryptotag(key)
  CHECK(key && keymoat_domain_begin(domain, PROT_READ | PROT_WRITE) == 0);
  CHECK(getrandom(key, KEY_SIZE, 0) == KEY_SIZE && keymoat_domain_end(domain) == 0);
  return (struct connection){domain, key};
}

int main(void) {
  const struct connection own = accept_one(), other = accept_one();
  uint8_t schedule[KEY_SIZE]; // expect: secret stack
  CHECK(keymoat_domain_begin(own.domain, PROT_READ) == 0);
  for (int i = 0; i < KEY_SIZE; i++)
    schedule[i] = own.key[i] * 3;
  CHECK(!is_readable(other.key) && !is_readable(schedule));
  CHECK(keymoat_domain_end(own.domain) == 0 && !is_readable(own.key));
  CHECK(keymoat_domain_free(own.domain, own.key) == 0 && keymoat_domain_destroy(own.domain) == 0);
}
