// Usage: without_secret_memory COMMAND... Runs that as on a kernel that has no `memfd_secret`.
// With WITHOUT_THREADS defined, it cannot start a thread either.
#include <errno.h>

#include "filter.h"

int main(int argc, char **argv) {
  filter((int[]){SYS_memfd_secret}, 1, SECCOMP_RET_ERRNO | ENOSYS, SECCOMP_RET_ALLOW);
#ifdef WITHOUT_THREADS
  filter((int[]){SYS_clone}, 1, SECCOMP_RET_ERRNO | EAGAIN, SECCOMP_RET_ALLOW);
#endif
  return argc < 2 || execv(argv[1], argv + 1);
}
