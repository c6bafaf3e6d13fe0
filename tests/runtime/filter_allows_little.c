// Under a filter that allows next to nothing, a small program still gets its first secret.
// status: 0
// plain status: 9
#include <sys/mman.h>

#include "filter.h"

int main(void) {
  // With protection keys, the last two are not needed either.
  const int allowed[] = {SYS_getrandom,  SYS_pipe2,          SYS_write,
                         SYS_close,      SYS_exit_group,     SYS_brk,
                         SYS_newfstatat, SYS_rt_sigprocmask, SYS_mprotect};
  const char *backend = getenv("KEYMOAT_BACKEND");
  filter(allowed, backend && *backend == 'p' ? 7 : 9, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
  uint8_t *key = new_key(), local[100000], *block = malloc(sizeof local);
  memcpy(local, key, KEY_SIZE);
  memcpy(block, local, sizeof local);
  CHECK(!is_readable(key) && !is_readable(local) && !is_readable(block));
  free(block);
  uint8_t *pages = mmap(NULL, 5000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(pages + 4096, key, KEY_SIZE);
  CHECK(!is_readable(pages + 4096));
}
