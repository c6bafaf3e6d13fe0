#include <keymoat_domains.h>
#include <sys/mman.h>
#include <sys/random.h>

int main(void) {
  keymoat_domain domain = keymoat_domain_create();
  void *key = keymoat_domain_malloc(domain, 32);

  keymoat_domain_begin(domain, PROT_READ | PROT_WRITE); // For this thread alone.
  const ssize_t size = getrandom(key, 32, 0);
  keymoat_domain_end(domain); // Now any access is a SIGSEGV.

  return keymoat_domain_destroy(domain) || size != 32;
}
