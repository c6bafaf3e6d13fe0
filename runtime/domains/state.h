// Run-time domains: what their parts share.
//
// A domain that has a protection key is resident. Its pages are readable and writable, and each
// thread's PKRU says what that thread may do. The pages of any other have the default key, and the
// permissions that all threads share. The mprotect back end has only the second kind.
#pragma once

#include "domains.h"
#include "include/keymoat_domains.h"

#pragma GCC visibility push(hidden)

enum { KEYS = 16 };

// What a thread may do with a key. A pinned key gives no access, but cannot change its domain.
enum level { UNUSED, PINNED, READS, WRITES, LEVELS, LEVEL_BITS = 2, LEVEL_MASK = LEVELS - 1 };

static inline enum level level_of(int permissions) {
  return permissions & PROT_WRITE ? WRITES : permissions & PROT_READ ? READS : UNUSED;
}

// The PKRU that gives the innermost of `levels` for every key.
static inline uint32_t rights_at(uint32_t levels) {
  const uint32_t no_writes = 0xaaaaaaaa, level = levels & LEVEL_MASK;
  return level == WRITES ? 0 : level == READS ? no_writes : UINT32_MAX;
}

// A thread's own record, by key. Under mprotect the numbers are only places to keep a domain in.
struct holder {
  struct hold {
    _Atomic(keymoat_domain) domain;
    _Atomic(uint64_t) last_use;
    _Atomic(uint32_t) levels; // One for each nested `begin`; the innermost is the lowest.
  } holds[KEYS];
  _Atomic(uint32_t) shared; // The PKRU of a thread that has begun nothing.
  uint32_t uses;
  _Atomic(uint32_t) signals; // How many the thread has had.
  uint8_t likely_keys[256];  // By the end of a domain's handle.
};

// Null until the thread knows of domains.
extern _Thread_local struct holder *keymoat_holder __attribute__((tls_model("initial-exec")));

// These three are in protected memory.

struct mapping {
  struct mapping *next;
  char *start;
  size_t size;
  int permissions;
  size_t block_size; // 0 unless `malloc` made it.
  size_t free_blocks;
  uint64_t taken[]; // A bit for each block.
};

struct domain {
  keymoat_domain handle; // Its index, below a count of the domains that have had that index.
  bool is_live;
  size_t next_free;
  int key;              // 0 unless it is resident.
  int shared;           // The permissions of all threads.
  size_t begun[LEVELS]; // Only under mprotect.
  struct mapping *mappings;
};

struct tables {
  struct domain *domains;
  size_t count, capacity, first_free; // `first_free` and `next_free` count from 1.
  struct member {
    struct member *next;
    struct holder *holder;
    pid_t id;
  } *members; // The threads that know of domains.
  int most_keys;
};

// Read-only, except while a key changes its domain.
extern struct owners {
  _Alignas(PAGE) _Atomic(keymoat_domain) of_key[KEYS];
  _Atomic(uint32_t) key_bits; // Those of PKRU that belong to domains.
  _Atomic(uint32_t) epoch;    // How often a key has changed its domain.
  struct tables *_Atomic tables;
} keymoat_owners;

// tables.c

// The arguments of a call. `domain` is filled in from `handle`.
struct request {
  keymoat_domain handle;
  struct domain *domain;
  void *address;
  size_t size;
  int permissions, flags, file;
  off_t offset;
};

// Returns 0, or an errno.
typedef int keymoat_work(struct request *request);

// Does `work` inside a gate, under the domains' lock. The second looks the domain up first. Both
// return 0, or -1 with errno.
int keymoat_on_tables(keymoat_work *work, struct request *request);
int keymoat_on_domain(keymoat_work *work, struct request *request);
// Null if there is no such domain.
struct domain *keymoat_find_domain(keymoat_domain handle);

// The rest need the lock, unless they say otherwise.

// keys.c

// Makes `domain` resident. False if no key can be had.
bool keymoat_bind_key(struct domain *domain);
// Takes its key from `domain`, unless a thread has that pinned. The pages keep the key.
bool keymoat_release_key(struct domain *domain);

// holds.c

// Counts as a use of `key` by this thread. It needs no lock.
void keymoat_note_use(int key);
void keymoat_end_all(struct holder *holder);

// members.c

int keymoat_join(void);
void keymoat_forget_other_members(void);
// Acts as a memory fence in every thread, which spares `begin` one of its own.
void keymoat_fence_members(void);
// Sets what all threads may do with `key`, and waits until each has that in its PKRU.
void keymoat_share_key(int key, enum level level);

// memory.c

// Gives the pages of `domain` the key and the permissions that it has now.
void keymoat_update_pages(const struct domain *domain);
void keymoat_unmap_all(struct domain *domain);
// Each returns an errno. The first adds to the front of the domain's list.
int keymoat_add_mapping(struct request *request, size_t block_size);
int keymoat_remove_mapping(struct domain *domain, struct mapping *mapping);
struct mapping *keymoat_mapping_at(const struct domain *domain, const void *address);

#pragma GCC visibility pop
