// The process's labels. Each hardened program or set of libraries brings its own when it is loaded.
// A union that none of them has named is added when a gate first needs it.

#include "pages.h"

#include <errno.h>
#include <string.h>

static bool is_subset(uint64_t domains, uint64_t of) { return !(domains & ~of); }

// The label with the fewest domains that has all of `domains`; null if there is none.
static const struct label *narrowest(uint64_t domains) {
  const struct label *best = NULL, *end = keymoat_labels.all + keymoat_labels.count;
  for (const struct label *each = keymoat_labels.all; each < end; each++)
    if (is_subset(domains, each->domains) &&
        (!best || __builtin_popcountl(each->domains) < __builtin_popcountl(best->domains)))
      best = each;
  return best;
}

static keymoat_label handle_of(const struct label *label) {
  return label_with(label - keymoat_labels.all);
}

static void admit(struct label *outer, const struct label *inner) {
  if (is_subset(inner->domains, outer->domains)) {
    outer->subset_bits |= bits_of(inner->key);
    outer->subsets |= (label_set)1 << (inner - keymoat_labels.all);
  }
}

static const struct label *add(uint64_t domains, int key) {
  struct label *new = &keymoat_labels.all[keymoat_labels.count];
  char *page = keymoat_map_and_claim(PAGE, key);
  if (!page)
    keymoat_die("cannot protect memory");
  keymoat_make_writable(&keymoat_labels);
  *new = (struct label){.domains = domains, .key = key, .keyed_page = page};
  for (struct label *each = keymoat_labels.all; each <= new; each++) {
    admit(each, new);
    admit(new, each);
  }
  keymoat_labels.key_bits |= bits_of(key);
  if (key < 0)
    keymoat_labels.lack_keys = keymoat_enters_slowly = true;
  keymoat_coding.closable = keymoat_labels.count++ ? UINT64_MAX : 0;
  keymoat_make_read_only(&keymoat_labels);
  return new;
}

void keymoat_start_labels(void) { add(0, keymoat_settings.key); }

static keymoat_label named_label(uint64_t domains) {
  const struct label *found = narrowest(domains);
  if (found && found->domains == domains)
    return handle_of(found);
  if (keymoat_labels.count == MOST_LABELS) {
    errno = E2BIG;
    keymoat_die("the process's domains meet in more than 63 different sets");
  }
  return handle_of(add(domains, keymoat_new_key()));
}

// The process's bit for the domain that `name` starts with.
static uint64_t domain_called(const char *name) {
  const char **known = keymoat_labels.domain_names;
  const size_t length = strcspn(name, " ") + 1;
  unsigned number = 0;
  while (number < MOST_DOMAINS && known[number] && strncmp(known[number], name, length) != 0)
    number++;
  if (number == MOST_DOMAINS) {
    errno = E2BIG;
    keymoat_die("the process has more than 64 domains");
  }
  if (!known[number]) {
    keymoat_make_writable(&keymoat_labels);
    known[number] = name;
    keymoat_make_read_only(&keymoat_labels);
  }
  return (uint64_t)1 << number;
}

static uint64_t known_domains(void) {
  unsigned count = 0;
  while (count < MOST_DOMAINS && keymoat_labels.domain_names[count])
    count++;
  return UINT64_MAX >> (MOST_DOMAINS - count);
}

keymoat_label __keymoat_add_label(const char *names, uint32_t set) {
  __keymoat_start();
  const int saved_errno = errno;
  keymoat_lock_pages();
  uint64_t domains = 0;
  for (; *names; names = strchr(names, ' ') + 1, set >>= 1)
    domains |= domain_called(names) * (set & 1);
  named_label(known_domains()); // So that every union has a superset.
  const keymoat_label label = named_label(domains);
  keymoat_unlock_pages();
  errno = saved_errno;
  return label;
}

// A superset with a key serves better than a new label without one.
__attribute__((noinline)) static keymoat_label add_union(uint64_t domains) {
  static atomic_bool has_no_keys;
  if (has_no_keys || keymoat_is_filtered || keymoat_labels.count == MOST_LABELS)
    return handle_of(narrowest(domains));
  const int saved_errno = errno;
  keymoat_lock_pages();
  const struct label *found = narrowest(domains);
  if (found->domains != domains && keymoat_labels.count < MOST_LABELS) {
    const int key = keymoat_new_key();
    has_no_keys = key < 0 && !keymoat_labels.lack_keys;
    found = has_no_keys ? found : add(domains, key);
  }
  keymoat_unlock_pages();
  errno = saved_errno;
  return handle_of(found);
}

// For gates/questions.S: the number of the union of two labels, or 0 until that has been looked up.
__attribute__((used)) _Atomic(uint8_t) keymoat_joins[MOST_LABELS][MOST_LABELS];

HOT keymoat_label keymoat_join_labels(keymoat_label one, keymoat_label other) {
  const uint64_t domains = keymoat_about(one)->domains | keymoat_about(other)->domains;
  for (unsigned number = 0, count = keymoat_labels.count; number < count; number++)
    if (keymoat_labels.all[number].domains == domains) {
      _Atomic(uint8_t) *known = &keymoat_joins[number_of(one)][number_of(other)];
      if (!*known)
        *known = number;
      return label_with(number);
    }
  return add_union(domains);
}
