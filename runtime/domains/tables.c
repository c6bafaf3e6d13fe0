// The table of domains, and the one way in to it.

#include "state.h"

#include <errno.h>
#include <pthread.h>

enum { INDEX_BITS = 32, FIRST_CAPACITY = 64 };

struct owners keymoat_owners;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t mask_before_lock;

// No handler of the program's runs under the lock. But its holder may be waiting for this thread
// to answer a signal.
static void lock(void) {
  const uint64_t before = keymoat_set_mask(~signal_bit(SIGNAL_SET_ID));
  pthread_mutex_lock(&mutex);
  mask_before_lock = before;
}

static void unlock(void) {
  const uint64_t before = mask_before_lock;
  pthread_mutex_unlock(&mutex);
  keymoat_set_mask(before);
}

static int lock_mappings(struct request *unused) {
  (void)unused;
  const struct tables *tables = keymoat_owners.tables;
  for (size_t i = 0; i < tables->count; i++)
    for (const struct mapping *each = tables->domains[i].mappings; each; each = each->next)
      keymoat_keep_out_of_swap(each->start, each->size);
  return 0;
}

void keymoat_lock_domains_again(void) {
  if (keymoat_has_domains())
    keymoat_on_tables(lock_mappings, &(struct request){0});
}

// A child has one thread, and none of its parent's memory locks.
static uint32_t start_afresh(void *unused) {
  keymoat_forget_other_members();
  return lock_mappings(unused);
}

static void in_child(void) {
  const int saved_errno = errno;
  __keymoat_enter(start_afresh, NULL, 0);
  errno = saved_errno;
  unlock();
}

// The heap is used under the lock, so its handlers for `fork` must be registered first.
static void start(void) {
  struct tables *tables = __keymoat_malloc(sizeof *tables);
  if (!tables || (errno = pthread_atfork(lock, unlock, in_child)))
    keymoat_die("cannot make the table of domains");
  keymoat_make_writable(&keymoat_settings);
  keymoat_locate_saved_rights();
  keymoat_make_read_only(&keymoat_settings);
  keymoat_owners.tables = tables;
  keymoat_make_read_only(&keymoat_owners);
}

bool keymoat_has_domains(void) { return keymoat_owners.tables; }

struct domain *keymoat_find_domain(keymoat_domain handle) {
  const struct tables *tables = keymoat_owners.tables;
  struct domain *domain =
      (uint32_t)handle < tables->count ? &tables->domains[(uint32_t)handle] : NULL;
  return domain && domain->is_live && domain->handle == handle ? domain : NULL;
}

struct job {
  keymoat_work *work;
  struct request *request;
  bool needs_domain;
};

static uint32_t run_inside(void *block) {
  const struct job *job = block;
  job->request->domain = keymoat_find_domain(job->request->handle);
  const int failure = job->needs_domain && !job->request->domain ? EINVAL : keymoat_join();
  return failure ? failure : job->work(job->request);
}

static int run(struct job job) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const int saved_errno = errno;
  int failure = ENOSYS;
  __keymoat_start();
  __keymoat_new_label = 0; // That of the tables, whatever the caller's block is to hold.
  if (keymoat_settings.has_started && !keymoat_has_domains() && !keymoat_admit_domains()) {
    failure = ENOTSUP;
  } else if (keymoat_settings.has_started) { // Or else this is an idle second copy of the runtime.
    pthread_once(&once, start);
    lock();
    failure = (int)__keymoat_enter(run_inside, &job, 0);
    unlock();
  }
  errno = failure ? failure : saved_errno;
  return failure ? -1 : 0;
}

int keymoat_on_tables(keymoat_work *work, struct request *request) {
  return run((struct job){work, request, false});
}

int keymoat_on_domain(keymoat_work *work, struct request *request) {
  return run((struct job){work, request, true});
}

static bool add_entry(struct tables *tables) {
  if (tables->count == tables->capacity) {
    const size_t capacity = tables->capacity ? 2 * tables->capacity : FIRST_CAPACITY;
    struct domain *larger = __keymoat_reallocarray(tables->domains, capacity, sizeof *larger);
    if (!larger)
      return false;
    tables->domains = larger;
    tables->capacity = capacity;
  }
  tables->domains[tables->count] = (struct domain){.handle = tables->count};
  tables->first_free = ++tables->count;
  return true;
}

static int create(struct request *request) {
  struct tables *tables = keymoat_owners.tables;
  if (!tables->first_free && !add_entry(tables))
    return ENOMEM;
  struct domain *domain = &tables->domains[tables->first_free - 1];
  tables->first_free = domain->next_free;
  request->handle = domain->handle + ((keymoat_domain)1 << INDEX_BITS);
  *domain = (struct domain){.handle = request->handle, .is_live = true};
  return 0;
}

keymoat_domain keymoat_domain_create(void) {
  struct request request = {0};
  return keymoat_on_tables(create, &request) ? 0 : request.handle;
}

static int destroy(struct request *request) {
  struct tables *tables = keymoat_owners.tables;
  struct domain *domain = request->domain;
  if (domain->begun[READS] || domain->begun[WRITES] ||
      (domain->key && !keymoat_release_key(domain)))
    return EBUSY;
  keymoat_unmap_all(domain);
  domain->is_live = false;
  if (domain->handle >> INDEX_BITS < UINT32_MAX) { // Or else its handles would repeat.
    domain->next_free = tables->first_free;
    tables->first_free = domain - tables->domains + 1;
  }
  return 0;
}

int keymoat_domain_destroy(keymoat_domain domain) {
  return keymoat_on_domain(destroy, &(struct request){.handle = domain});
}
