// The secret globals of a unit, which are protected where they lie.

#include "pages.h"

void __keymoat_protect_globals(void *start, size_t size, keymoat_label label) {
  __keymoat_start();
  if (keymoat_seals())
    keymoat_seal_content(start, size, true);
  if (!keymoat_claim_pages(start, size, keymoat_about(label)->key) ||
      !keymoat_use_pages(start, size, PROT_NONE, label) ||
      !keymoat_use_pages((char *)start + PAGE, size - PAGE - PAGE, READ_WRITE, label))
    keymoat_die("cannot protect the secret globals");
}

void __keymoat_check_set(const char *start, const char *stop, const char *section) {
  if (start != stop)
    keymoat_refuse(section,
                   ": this section has a secret, so keymoat-cc must compile all of its members");
}
