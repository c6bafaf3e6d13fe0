// Any number of domains over the few protection keys. The one that was used longest ago gives way.

#include "state.h"

#include <errno.h>

// A domain without a key could be read.
static bool is_execute_only(int permissions) { return permissions == PROT_EXEC; }

// A thread may pin a key for a domain that has lost it since, and will then let go.
static bool is_pinned(const struct domain *domain) {
  for (const struct member *each = keymoat_owners.tables->members; each; each = each->next) {
    const struct hold *hold = &each->holder->holds[domain->key];
    if (hold->levels && hold->domain == domain->handle)
      return true;
  }
  return false;
}

static uint64_t last_use(int key) {
  uint64_t latest = 0;
  for (const struct member *each = keymoat_owners.tables->members; each; each = each->next) {
    const uint64_t use = each->holder->holds[key].last_use;
    latest = use > latest ? use : latest;
  }
  return latest;
}

// `begin` pins a key and then looks at its owner. This does the two the other way round, so at
// least one of them sees the other.
static bool disown(struct domain *domain) {
  keymoat_owners.of_key[domain->key] = 0;
  keymoat_fence_members();
  if (is_pinned(domain))
    keymoat_owners.of_key[domain->key] = domain->handle;
  else
    domain->key = 0;
  return !domain->key;
}

bool keymoat_release_key(struct domain *domain) {
  keymoat_make_writable(&keymoat_owners);
  const bool is_released = disown(domain);
  keymoat_make_read_only(&keymoat_owners);
  return is_released;
}

static int idle_key(void) {
  for (int key = 1; key < KEYS; key++)
    if (keymoat_owners.key_bits & bits_of(key) && !keymoat_owners.of_key[key])
      return key;
  return 0;
}

// Other threads may still have the rights that the key's last user gave them.
static int new_key(void) {
  const int most = keymoat_owners.tables->most_keys;
  const bool may_take = !most || __builtin_popcount(keymoat_owners.key_bits) / 2 < most;
  const int key = may_take ? keymoat_new_key() : -1;
  if (key < 0)
    return 0;
  keymoat_owners.key_bits |= bits_of(key);
  keymoat_share_key(key, UNUSED);
  return key;
}

static struct domain *least_recently_used(void) {
  struct domain *oldest = NULL;
  for (int key = 1; key < KEYS; key++) {
    struct domain *each = keymoat_find_domain(keymoat_owners.of_key[key]);
    if (each && !is_execute_only(each->shared) && !is_pinned(each) &&
        (!oldest || last_use(key) < last_use(oldest->key)))
      oldest = each;
  }
  return oldest;
}

static int evict(void) {
  for (struct domain *victim = NULL; (victim = least_recently_used());) {
    const int key = victim->key;
    if (disown(victim)) {
      keymoat_update_pages(victim);
      return key;
    }
  }
  return 0;
}

// The key has no pages while the threads' rights to it change.
bool keymoat_bind_key(struct domain *domain) {
  if (domain->key || !keymoat_uses_keys())
    return domain->key;
  keymoat_make_writable(&keymoat_owners);
  int key = idle_key();
  key = key ? key : new_key();
  key = key ? key : evict();
  if (key) {
    if ((keymoat_holder->shared ^ rights_at(level_of(domain->shared))) & bits_of(key))
      keymoat_share_key(key, level_of(domain->shared));
    domain->key = key;
    keymoat_update_pages(domain);
    keymoat_owners.epoch++;
    keymoat_owners.of_key[key] = domain->handle;
  }
  keymoat_make_read_only(&keymoat_owners);
  return key;
}

static int protect(struct request *request) {
  struct domain *domain = request->domain;
  const int before = domain->shared, wanted = request->permissions;
  if (wanted & ~(READ_WRITE | PROT_EXEC))
    return EINVAL;
  const bool is_resident = keymoat_bind_key(domain);
  if (!is_resident && is_execute_only(wanted) && keymoat_uses_keys())
    return EBUSY;
  domain->shared = wanted;
  if (is_resident)
    keymoat_note_use(domain->key);
  if (is_resident && level_of(wanted) != level_of(before))
    keymoat_share_key(domain->key, level_of(wanted));
  if (!is_resident || (wanted ^ before) & PROT_EXEC)
    keymoat_update_pages(domain);
  return 0;
}

int keymoat_domain_protect(keymoat_domain domain, int permissions) {
  return keymoat_on_domain(protect, &(struct request){domain, .permissions = permissions});
}

static int limit_keys(struct request *request) {
  if (request->flags < 1)
    return EINVAL;
  keymoat_owners.tables->most_keys = request->flags;
  return 0;
}

int keymoat_domain_limit_keys(int most) {
  return keymoat_on_tables(limit_keys, &(struct request){.flags = most});
}
