// Chooses the back end and fixes the settings.

#include "memory/bins.h"
#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { DEFAULT_STACK_KIB = 1024, LEAST_STACK_KIB = 64, MOST_STACK_KIB = 1024 * 1024 };
static const size_t least_heap = (size_t)16 << 20;

struct settings keymoat_settings;

static _Noreturn void refuse(const char *subject, const char *cause) {
  keymoat_say(subject, cause, NULL);
  _exit(EXIT_FAILURE);
}

static void choose_backend(void) {
  const char *wanted = secure_getenv("KEYMOAT_BACKEND");
  const bool forced = wanted && *wanted;
  keymoat_settings.key = -1;
  const bool counts = forced && strcmp(wanted, "count") == 0;
  if (counts)
    keymoat_start_counting();
  keymoat_settings.chose_mprotect = counts || (forced && strcmp(wanted, "mprotect") == 0);
  if (keymoat_settings.chose_mprotect)
    return;
  if (forced && strcmp(wanted, "pkey") != 0)
    refuse("KEYMOAT_BACKEND", " must be pkey, mprotect or count");

  keymoat_settings.key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  if (keymoat_settings.key >= 0)
    keymoat_settings.key_bits = 3U << 2 * keymoat_settings.key;
  else if (forced)
    refuse("KEYMOAT_BACKEND", " is pkey, but no memory protection key is available");
}

static size_t choose_stack_size(void) {
  const char *text = secure_getenv("KEYMOAT_STACK_KIB");
  char *end = "";
  const unsigned long kib = text && *text ? strtoul(text, &end, 10) : DEFAULT_STACK_KIB;
  if (*end || kib < LEAST_STACK_KIB || kib > MOST_STACK_KIB)
    refuse("KEYMOAT_STACK_KIB", " must be a number from 64 to 1048576");
  return round_up(kib * 1024, PAGE);
}

// Only addresses are reserved. The first page stays a guard against over-reads from below.
static void reserve_heap(void) {
  for (size_t size = MOST_HEAP; size >= least_heap; size /= 16) {
    char *range = keymoat_new_pages(keymoat_place_of_heap(), size, 0);
    if (range && keymoat_use_pages(range, PAGE, PROT_NONE, 0)) {
      keymoat_blocks.heap.start = range + PAGE;
      keymoat_blocks.heap.size = size - PAGE;
      return;
    }
  }
  keymoat_die("cannot reserve the protected heap");
}

static void start_once(void) {
  const int saved_errno = errno;
  __builtin_cpu_init();
  keymoat_settings.vectors = __builtin_cpu_supports("avx512vl") ? VECTORS_AVX512
                             : __builtin_cpu_supports("avx")    ? VECTORS_AVX
                                                                : VECTORS_SSE;
  choose_backend();
  keymoat_settings.stack_size = choose_stack_size();
  keymoat_settings.owns_free = keymoat_owns_free();
  keymoat_start_replacements();
  keymoat_start_limits();
  keymoat_start_labels();
  keymoat_start_pages();
  keymoat_start_places();
  keymoat_start_bins();
  reserve_heap();
  keymoat_settings.has_started = true;
  keymoat_seal_settings(true);
  keymoat_start_threads();
  keymoat_start_handlers();
  errno = saved_errno;
}

void keymoat_seal_settings(bool sealed) {
  if (mprotect(&keymoat_settings, PAGE, sealed ? PROT_READ : PROT_READ | PROT_WRITE))
    keymoat_die("cannot seal the settings");
}

void __keymoat_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_once);
}

// A hardened program that loads a hardened library has two copies of the runtime. Symbol lookup
// leads this call to the first, and the other stays idle.
__attribute__((constructor)) static void start_the_first_copy(void) {
  void (*volatile start)(void) = __keymoat_start;
  start();
}

void __keymoat_protect_globals(void *start, size_t size, keymoat_label label) {
  __keymoat_start();
  if (!keymoat_claim_pages(start, size, keymoat_about(label)->key) ||
      !keymoat_use_pages(start, size, PROT_NONE, label) ||
      !keymoat_use_pages((char *)start + PAGE, size - PAGE - PAGE, READ_WRITE, label))
    keymoat_die("cannot protect the secret globals");
}

void __keymoat_check_set(const char *start, const char *stop, const char *section) {
  if (start != stop)
    refuse(section, ": this section has a secret, so keymoat-cc must compile all of its members");
}
