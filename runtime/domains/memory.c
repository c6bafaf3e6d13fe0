// The mappings of a domain.

#include "state.h"

#include <errno.h>

enum { WORD_BITS = 64 };

static int set_pages(const struct domain *domain, const struct mapping *mapping) {
  int allowed = domain->shared | (domain->shared & PROT_WRITE ? PROT_READ : 0);
  allowed |= domain->key || domain->begun[WRITES] ? READ_WRITE : 0;
  allowed |= domain->begun[READS] ? PROT_READ : 0;
  const int key = keymoat_uses_keys() ? domain->key : -1;
  return keymoat_protect_secrets(key, mapping->start, mapping->size,
                                 mapping->permissions & allowed);
}

// To go on would leave pages with a key that another domain is about to get.
void keymoat_update_pages(const struct domain *domain) {
  for (const struct mapping *each = domain->mappings; each; each = each->next)
    if (set_pages(domain, each))
      keymoat_die("cannot change a domain's pages; vm.max_map_count may be too low");
}

struct mapping *keymoat_mapping_at(const struct domain *domain, const void *address) {
  struct mapping *each = domain->mappings;
  while (each && !lies_in(address, each->start, each->size))
    each = each->next;
  return each;
}

// A fixed mapping could replace pages that a domain counts as its own.
int keymoat_add_mapping(struct request *request, size_t block_size) {
  if (request->flags & MAP_FIXED || request->permissions & ~(READ_WRITE | PROT_EXEC))
    return EINVAL;
  const size_t blocks = block_size ? request->size / block_size : 0;
  struct mapping *new = __keymoat_malloc(sizeof *new + round_up(blocks, WORD_BITS) / 8);
  if (!new)
    return ENOMEM;
  // This fails now if the file does not allow the permissions. Nobody has the address yet.
  char *start = keymoat_map_secrets(request->address, request->size, request->permissions,
                                    request->flags, request->file, request->offset);
  *new = (struct mapping){request->domain->mappings, start,      round_up(request->size, PAGE),
                          request->permissions,      block_size, blocks};
  if (start == MAP_FAILED || set_pages(request->domain, new) ||
      madvise(start, new->size, MADV_DONTDUMP)) {
    const int failure = errno;
    if (start != MAP_FAILED)
      munmap(start, new->size);
    __keymoat_free(new);
    return failure;
  }
  keymoat_keep_out_of_swap(start, new->size);
  request->domain->mappings = new;
  request->address = start;
  return 0;
}

int keymoat_remove_mapping(struct domain *domain, struct mapping *mapping) {
  if (__keymoat_munmap(mapping->start, mapping->size))
    return errno;
  struct mapping **link = &domain->mappings;
  while (*link != mapping)
    link = &(*link)->next;
  *link = mapping->next;
  __keymoat_free(mapping);
  return 0;
}

void keymoat_unmap_all(struct domain *domain) {
  while (domain->mappings)
    if ((errno = keymoat_remove_mapping(domain, domain->mappings)))
      keymoat_die("cannot unmap a domain's pages; vm.max_map_count may be too low");
}

static int map(struct request *request) { return keymoat_add_mapping(request, 0); }

void *keymoat_domain_map(keymoat_domain domain, void *hint, size_t size, int permissions, int flags,
                         int file, int64_t offset) {
  struct request request = {domain, NULL, hint, size, permissions, flags, file, offset};
  return keymoat_on_domain(map, &request) ? NULL : request.address;
}

void *__keymoat_domain_map(keymoat_domain domain, void *hint, size_t size, int permissions,
                           int flags, int file, int64_t offset) {
  return keymoat_count_as_protected(
      keymoat_domain_map(domain, hint, size, permissions, flags, file, offset), size);
}

static int unmap(struct request *request) {
  struct mapping *mapping = keymoat_mapping_at(request->domain, request->address);
  if (!mapping || mapping->block_size || mapping->start != request->address)
    return EINVAL;
  return keymoat_remove_mapping(request->domain, mapping);
}

int keymoat_domain_unmap(keymoat_domain domain, void *start) {
  return keymoat_on_domain(unmap, &(struct request){domain, .address = start});
}
