// A daemon closes and replaces descriptors that it did not open, and forks.
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <sys/wait.h>

#include "case.h"

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  int status = 0;
  load(argv[1], key, sizeof key);
  for (int descriptor = 10; descriptor < 1024; descriptor++)
    close(dup2(STDIN_FILENO, descriptor));
  for (int descriptor = 10; descriptor < 1024; descriptor++)
    close(descriptor);
  closefrom(10);
  syscall(SYS_close_range, 10, ~0U, 0);
  if (fork() == 0)
    return finish(argv[2], key);
  return wait(&status) < 0 || status;
}
