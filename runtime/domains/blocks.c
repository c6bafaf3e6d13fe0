// The heap of a domain. A mapping holds blocks of one size, a power of two, and which are taken is
// noted outside it. So a block can be had while the domain is closed, and a small domain is one
// page. jemalloc would spend megabytes on each, and has at most 4,095 arenas.

#include "state.h"

#include <errno.h>
#include <string.h>

enum { WORD_BITS = 64, LARGEST_SHARING = 64 << 10, LARGEST_STEP = 16 << 20 };

static size_t block_size_for(size_t size) {
  size_t power = LEAST_ALIGNMENT;
  while (power < size && power <= LARGEST_SHARING)
    power *= 2;
  return power <= LARGEST_SHARING ? power : round_up(size, PAGE);
}

// Each new mapping doubles the room for its size, so a domain has few.
static int allocate(struct request *request) {
  const size_t size = block_size_for(request->size);
  if (size < request->size)
    return ENOMEM;
  size_t total = 0;
  struct mapping *mapping = request->domain->mappings;
  for (; mapping && (mapping->block_size != size || !mapping->free_blocks); mapping = mapping->next)
    total += mapping->block_size == size ? mapping->size : 0;
  if (!mapping) {
    const size_t step = total < LARGEST_STEP ? total : LARGEST_STEP;
    request->size = round_up(size > LARGEST_SHARING || size > step ? size : step, PAGE);
    const int failure = keymoat_add_mapping(request, size);
    if (failure)
      return failure;
    mapping = request->domain->mappings;
  }
  size_t word = 0;
  while (mapping->taken[word] == UINT64_MAX)
    word++;
  const int bit = __builtin_ctzl(~mapping->taken[word]);
  mapping->taken[word] |= (uint64_t)1 << bit;
  mapping->free_blocks--;
  request->address = mapping->start + (word * WORD_BITS + bit) * size;
  return 0;
}

void *keymoat_domain_malloc(keymoat_domain domain, size_t size) {
  struct request request = {domain, .size = size, .permissions = READ_WRITE,
                            .flags = MAP_PRIVATE | MAP_ANONYMOUS, .file = -1};
  return keymoat_on_domain(allocate, &request) ? NULL : request.address;
}

void *__keymoat_domain_malloc(keymoat_domain domain, size_t size) {
  return keymoat_count_as_protected(keymoat_domain_malloc(domain, size), size);
}

// Null unless the request is about the start of a block that is taken.
static struct mapping *mapping_of_block(const struct request *request, size_t *number) {
  struct mapping *mapping = keymoat_mapping_at(request->domain, request->address);
  if (!mapping || !mapping->block_size)
    return NULL;
  const size_t offset = (char *)request->address - mapping->start;
  *number = offset / mapping->block_size;
  const bool is_taken = mapping->taken[*number / WORD_BITS] >> *number % WORD_BITS & 1;
  return is_taken && offset % mapping->block_size == 0 ? mapping : NULL;
}

static int measure(struct request *request) {
  size_t number = 0;
  const struct mapping *mapping = mapping_of_block(request, &number);
  request->size = mapping ? mapping->block_size : 0;
  return mapping ? 0 : EINVAL;
}

static int release(struct request *request) {
  size_t number = 0;
  struct mapping *mapping = mapping_of_block(request, &number);
  if (!mapping)
    return EINVAL;
  if (mapping->block_size > LARGEST_SHARING)
    return keymoat_remove_mapping(request->domain, mapping);
  mapping->taken[number / WORD_BITS] &= ~((uint64_t)1 << number % WORD_BITS);
  mapping->free_blocks++;
  return 0;
}

int keymoat_domain_free(keymoat_domain domain, void *block) {
  struct request request = {domain, .address = block};
  if (!block)
    return 0;
  if (keymoat_on_domain(measure, &request) || keymoat_domain_begin(domain, READ_WRITE))
    return -1;
  explicit_bzero(block, request.size);
  keymoat_domain_end(domain);
  return keymoat_on_domain(release, &request);
}
