// Prints "ROW NANOSECONDS BASELINE_NANOSECONDS" for many short samples of each row, in turn.
// domains.py reads them.
#include <keymoat_domains.h>
#include <pthread.h>
#include <unistd.h>

#include "bare_pair.h"
#include "workloads/workload.h"

enum { SAMPLES = 101, PAGE = 4096, READ_WRITE = PROT_READ | PROT_WRITE, HOT = 4, COLD = 1000 };

static keymoat_domain domains[HOT + COLD];

static keymoat_domain filled_domain(size_t pages) {
  const keymoat_domain domain = keymoat_domain_create();
  char *start = keymoat_domain_map(domain, NULL, pages * PAGE, READ_WRITE,
                                   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(start && keymoat_domain_begin(domain, READ_WRITE) == 0);
  memset(start, 1, pages * PAGE);
  require(keymoat_domain_end(domain) == 0);
  return domain;
}

static double time_of_a_pair(int count) {
  const long start = nanoseconds();
  bare_pairs(count);
  return (double)(nanoseconds() - start) / count;
}

// The hits go round a few domains, and the misses round so many that none is still resident.
static void begin_and_end(int hits_in_100) {
  static int next_hot, next_cold;
  const int count = hits_in_100 == 100 ? 10000 : 500;
  static keymoat_domain order[10000];
  for (int i = 0, hits = 0; i < count; i++) {
    const int is_hit = (hits += hits_in_100) >= 100;
    hits -= is_hit * 100;
    order[i] = domains[is_hit ? next_hot++ % HOT : HOT + next_cold++ % COLD];
  }
  int failed = 0;
  const long start = nanoseconds();
  for (int i = 0; i < count; i++) {
    const keymoat_domain domain = order[i];
    failed |= keymoat_domain_begin(domain, READ_WRITE);
    failed |= keymoat_domain_end(domain);
  }
  const double each = (double)(nanoseconds() - start) / count;
  require(!failed);
  printf("Begin and end, %d%% hits\t%f\t%f\n", hits_in_100, each, time_of_a_pair(10000));
}

static void change_for_all(size_t pages, const char *others) {
  enum { COUNT = 20 };
  const keymoat_domain domain = filled_domain(pages);
  char *plain = mmap(NULL, pages * PAGE, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(plain, 1, pages * PAGE);
  for (int sample = 0; sample < SAMPLES; sample++) {
    const long start = nanoseconds();
    for (int i = 0; i < COUNT; i++)
      require(keymoat_domain_protect(domain, i % 2 ? READ_WRITE : PROT_READ) == 0);
    const long middle = nanoseconds();
    for (int i = 0; i < COUNT; i++)
      require(mprotect(plain, pages * PAGE, i % 2 ? READ_WRITE : PROT_READ) == 0);
    printf("Change for all threads, %zu page%s, %s\t%f\t%f\n", pages, pages > 1 ? "s" : "", others,
           (double)(middle - start) / COUNT, (double)(nanoseconds() - middle) / COUNT);
  }
  require(keymoat_domain_destroy(domain) == 0 && munmap(plain, pages * PAGE) == 0);
}

static void *keep_busy(void *unused) {
  for (volatile int turns = 0;; turns = 1) {
  }
  return unused;
}

int main(void) {
  for (int i = 0; i < HOT + COLD; i++)
    domains[i] = filled_domain(1);
  const int hit_rates[] = {100, 99, 90, 75, 50, 0};
  for (int sample = 0; sample < SAMPLES; sample++)
    for (size_t i = 0; i < sizeof hit_rates / sizeof *hit_rates; i++)
      begin_and_end(hit_rates[i]);

  for (size_t pages = 1; pages <= 1000; pages *= 10)
    change_for_all(pages, "one thread");
  pthread_t other = 0;
  require(pthread_create(&other, NULL, keep_busy, NULL) == 0);
  sleep(1);
  for (size_t pages = 1; pages <= 1000; pages *= 10)
    change_for_all(pages, "two busy threads");
}
