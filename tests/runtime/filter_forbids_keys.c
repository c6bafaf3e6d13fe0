// Under a filter that forbids the calls for keys and locks, threads, forks and large blocks work.
// status: 0
// plain status: 9
// stderr: keymoat: cannot lock all protected memory, .*; a seccomp filter may forbid it
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "filter.h"

static void *work(void *key) {
  enum { LARGE = 8 << 20 };
  uint8_t *block = malloc(LARGE);
  uint8_t *pages = mmap(NULL, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(pages + LARGE - KEY_SIZE, memcpy(block + LARGE - KEY_SIZE, key, KEY_SIZE), KEY_SIZE);
  CHECK(!is_readable(block + LARGE - 1) && !is_readable(pages + LARGE - 1));
  return NULL;
}

int main(void) {
  const int forbidden[] = {SYS_pkey_alloc, SYS_pkey_mprotect, SYS_pkey_free,
                           SYS_mlock2,     SYS_mlock,         SYS_sigaltstack};
  filter(forbidden, 6, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
  uint8_t *key = new_key();
  pthread_t thread = 0;
  CHECK(pthread_create(&thread, NULL, work, key) == 0 && pthread_join(thread, NULL) == 0);
  int status = 0;
  if (fork() == 0)
    return work(key) != NULL;
  CHECK(wait(&status) > 0 && status == 0);
}
