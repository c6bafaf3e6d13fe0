// `begin` and `end`. On a resident domain they take no lock, and write only the thread's own
// record. A signal handler may use the same domain between any two steps here.

#include "state.h"

#include <errno.h>

enum { MOST_NESTED = 15, EPOCH_SHIFT = 32 };

static uint32_t levels_of(const struct hold *hold) {
  return atomic_load_explicit(&hold->levels, memory_order_relaxed);
}

static void set_levels(struct hold *hold, uint32_t levels) {
  atomic_store_explicit(&hold->levels, levels, memory_order_release);
}

static bool has_room(const struct hold *hold) {
  return !(levels_of(hold) >> (MOST_NESTED - 1) * LEVEL_BITS);
}

// `keymoat scan` knows the code that may write PKRU by this section.
#define WRITES_RIGHTS __attribute__((section("keymoat_gates")))
#define INLINE static inline __attribute__((always_inline))
// Out of line, so that the short ways need no frame.
#define APART __attribute__((noinline))
#define UNLIKELY(condition) __builtin_expect(condition, 0)

// Nothing runs in the shadow of WRPKRU, so PKRU is read early, while there is other work to do.
struct snapshot {
  uint32_t signals, rights;
};

INLINE struct snapshot read_rights(const struct holder *holder) {
  struct snapshot now = {holder->signals, 0};
  __asm__ volatile("rdpkru" : "=a"(now.rights) : "c"(0) : "edx", "memory");
  return now;
}

INLINE void write_pkru(uint32_t rights) {
  __asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

// A signal since the snapshot may have changed the rights.
INLINE void write_rights(const struct holder *holder, struct snapshot then, int key,
                         uint32_t levels) {
  const uint32_t wanted = holder->shared & rights_at(levels);
  write_pkru(then.rights ^ ((then.rights ^ wanted) & bits_of(key)));
  if (holder->signals != then.signals)
    keymoat_take_domain_rights();
}

// Threads share no counter, so their uses between two evictions are in no particular order.
static inline void note_use(struct holder *holder, int key) {
  const uint64_t now = (uint64_t)keymoat_owners.epoch << EPOCH_SHIFT | ++holder->uses;
  atomic_store_explicit(&holder->holds[key].last_use, now, memory_order_relaxed);
}

void keymoat_note_use(int key) { note_use(keymoat_holder, key); }

static inline uint8_t *likely_key(struct holder *holder, keymoat_domain domain) {
  return &holder->likely_keys[domain % sizeof holder->likely_keys];
}

INLINE bool begin_resident(keymoat_domain domain, enum level level) {
  struct holder *holder = keymoat_holder;
  const struct snapshot then = read_rights(holder);
  int key = *likely_key(holder, domain);
  if (keymoat_owners.of_key[key] != domain) {
    for (key = KEYS - 1; key && keymoat_owners.of_key[key] != domain;)
      key--;
    *likely_key(holder, domain) = key;
  }
  struct hold *hold = &holder->holds[key];
  if (!key || !has_room(hold))
    return false;
  const uint32_t outer = levels_of(hold);
  atomic_store_explicit(&hold->domain, domain, memory_order_relaxed);
  set_levels(hold, outer ? outer : PINNED);
  atomic_signal_fence(memory_order_seq_cst); // keys.c supplies the real fence.
  if (keymoat_owners.of_key[key] != domain || hold->domain != domain) {
    set_levels(hold, outer);
    return false;
  }
  set_levels(hold, outer << LEVEL_BITS | level);
  note_use(holder, key);
  write_rights(holder, then, key, level);
  return true;
}

static inline bool is_begun(const struct hold *hold, keymoat_domain domain) {
  return hold->domain == domain && (levels_of(hold) & LEVEL_MASK) > PINNED;
}

// 0 if this thread has not begun `domain`.
static inline int begun_key(struct holder *holder, keymoat_domain domain) {
  int key = *likely_key(holder, domain);
  if (!is_begun(&holder->holds[key], domain))
    for (key = KEYS - 1; key && !is_begun(&holder->holds[key], domain);)
      key--;
  return key;
}

static int begin_for_all(struct domain *domain, enum level level) {
  struct holder *holder = keymoat_holder;
  int place = begun_key(holder, domain->handle);
  if (!place)
    for (place = KEYS - 1; place && levels_of(&holder->holds[place]);)
      place--;
  struct hold *hold = &holder->holds[place];
  if (!place || !has_room(hold))
    return place ? EOVERFLOW : EBUSY;
  hold->domain = domain->handle;
  set_levels(hold, levels_of(hold) << LEVEL_BITS | level);
  if (domain->begun[level]++ == 0)
    keymoat_update_pages(domain);
  return 0;
}

WRITES_RIGHTS static int begin_slowly(struct request *request) {
  if (request->permissions != PROT_READ && request->permissions != READ_WRITE)
    return EINVAL;
  const enum level level = level_of(request->permissions);
  if (!keymoat_uses_keys())
    return begin_for_all(request->domain, level);
  if (!keymoat_bind_key(request->domain))
    return EBUSY;
  return begin_resident(request->handle, level) ? 0 : EOVERFLOW;
}

static int slowly(keymoat_work *work, keymoat_domain domain, int permissions) {
  return keymoat_on_domain(work, &(struct request){domain, .permissions = permissions});
}

APART WRITES_RIGHTS static int begin_in_any_case(keymoat_domain domain, int permissions) {
  if (keymoat_holder && keymoat_uses_keys() && domain && (permissions | PROT_WRITE) == READ_WRITE &&
      begin_resident(domain, level_of(permissions)))
    return 0;
  return slowly(begin_slowly, domain, permissions);
}

APART static int catch_up(void) {
  keymoat_take_domain_rights();
  return 0;
}

// The short way is for an outermost `begin` of a domain that has the key which it had last time.
WRITES_RIGHTS int keymoat_domain_begin(keymoat_domain domain, int permissions) {
  struct holder *holder = keymoat_holder;
  if (UNLIKELY(!holder || !keymoat_owners.key_bits || (permissions | PROT_WRITE) != READ_WRITE))
    return begin_in_any_case(domain, permissions);
  const struct snapshot then = read_rights(holder);
  const int key = *likely_key(holder, domain);
  struct hold *hold = &holder->holds[key];
  if (UNLIKELY(!key || levels_of(hold)))
    return begin_in_any_case(domain, permissions);
  set_levels(hold, PINNED);
  atomic_signal_fence(memory_order_seq_cst);
  if (UNLIKELY(keymoat_owners.of_key[key] != domain || hold->domain != domain)) {
    set_levels(hold, UNUSED);
    return begin_in_any_case(domain, permissions);
  }
  set_levels(hold, permissions == READ_WRITE ? WRITES : READS);
  note_use(holder, key);
  // PROT_READ and PROT_WRITE are the bits of PKRU that take those rights away.
  write_pkru(then.rights & ~((uint32_t)permissions << 2 * key));
  return UNLIKELY(holder->signals != then.signals) ? catch_up() : 0;
}

static void end_for_all(struct hold *hold) {
  struct domain *domain = keymoat_find_domain(hold->domain);
  if (--domain->begun[levels_of(hold) & LEVEL_MASK] == 0)
    keymoat_update_pages(domain);
  set_levels(hold, levels_of(hold) >> LEVEL_BITS);
}

static int end_slowly(struct request *request) {
  struct holder *holder = keymoat_holder;
  const int place = begun_key(holder, request->handle);
  if (place)
    end_for_all(&holder->holds[place]);
  return place ? 0 : EPERM;
}

APART WRITES_RIGHTS static int end_in_any_case(keymoat_domain domain) {
  struct holder *holder = keymoat_holder;
  if (!holder || !keymoat_uses_keys())
    return slowly(end_slowly, domain, PROT_NONE);
  const struct snapshot then = read_rights(holder);
  const int key = begun_key(holder, domain);
  if (!key)
    return slowly(end_slowly, domain, PROT_NONE);
  struct hold *hold = &holder->holds[key];
  const uint32_t outer = levels_of(hold) >> LEVEL_BITS;
  set_levels(hold, outer ? outer : PINNED);
  write_rights(holder, then, key, outer);
  set_levels(hold, outer);
  return 0;
}

WRITES_RIGHTS int keymoat_domain_end(keymoat_domain domain) {
  struct holder *holder = keymoat_holder;
  if (UNLIKELY(!holder || !keymoat_owners.key_bits))
    return end_in_any_case(domain);
  const struct snapshot then = read_rights(holder);
  const int key = *likely_key(holder, domain);
  struct hold *hold = &holder->holds[key];
  if (UNLIKELY(hold->domain != domain || (levels_of(hold) | 1) != WRITES))
    return end_in_any_case(domain);
  set_levels(hold, PINNED);
  write_pkru(then.rights | (holder->shared & bits_of(key)));
  set_levels(hold, UNUSED);
  return UNLIKELY(holder->signals != then.signals) ? catch_up() : 0;
}

void keymoat_end_all(struct holder *holder) {
  for (int place = 1; place < KEYS && !keymoat_uses_keys(); place++)
    while (levels_of(&holder->holds[place]))
      end_for_all(&holder->holds[place]);
}
