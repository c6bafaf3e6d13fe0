/* Memory that a thread can use only between `begin` and `end`. docs/domains.md has the details.
 *
 * A function that fails returns -1, null or 0 as its type has it, and sets errno. */
#ifndef KEYMOAT_DOMAINS_H
#define KEYMOAT_DOMAINS_H

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Never 0, and never the same as one that was destroyed. */
typedef uint64_t keymoat_domain;

keymoat_domain keymoat_domain_create(void);
/* Unmaps all its memory. EBUSY while any thread has begun it. */
int keymoat_domain_destroy(keymoat_domain domain);

/* As `mmap`, but `permissions` are only the most that `begin` and `protect` can give. */
void *keymoat_domain_map(keymoat_domain domain, void *hint, size_t size, int permissions, int flags,
                         int file, int64_t offset);
int keymoat_domain_unmap(keymoat_domain domain, void *start);

/* A block of zeros, aligned to 16 bytes. */
void *keymoat_domain_malloc(keymoat_domain domain, size_t size);
/* Wipes the block, and so may fail as `begin` does. */
int keymoat_domain_free(keymoat_domain domain, void *block);

/* Gives this thread PROT_READ, or PROT_READ | PROT_WRITE. Calls nest up to 15 deep, and the
 * innermost counts. EBUSY if every key is in use by a domain that some thread has begun. */
int keymoat_domain_begin(keymoat_domain domain, int permissions);
int keymoat_domain_end(keymoat_domain domain);

/* What all threads may do without `begin`, as in `mprotect`. At first that is PROT_NONE. */
int keymoat_domain_protect(keymoat_domain domain, int permissions);

/* The domains take no further protection key once they have `most`. */
int keymoat_domain_limit_keys(int most);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
