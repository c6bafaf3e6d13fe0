// Moves to the CPU whose number is the key's first byte, and keeps no copy of that.
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  static volatile unsigned char cpu;
  static unsigned long set[4];
  if (read(open(argv[1], O_RDONLY), (void *)&cpu, 1) != 1)
    return 1;
  set[cpu / 64] = 1UL << cpu % 64;
  cpu = 0;
  const long failure = sched_setaffinity(0, sizeof set, (cpu_set_t *)set);
  explicit_bzero(set, sizeof set);
  return failure != 0;
}
