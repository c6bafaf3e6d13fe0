// Usage: holder FILE. Keeps the file in memory, says so, and waits for the end of its input.
#include <pthread.h>
#include <sys/prctl.h>

#include "case.h"

static uint8_t content[8192];
#pragma tainter cryptotag(content)

static void *idle(void *unused) {
  for (;;)
    pause();
}

int main(int argc, char **argv) {
  pthread_t thread = 0;
  char byte = 0;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // Some kernels let only an ancestor trace.
  if (read(open(argv[1], O_RDONLY), content, sizeof content) <= 0 ||
      pthread_create(&thread, NULL, idle, NULL))
    return 1;
  emit("ready\n", 6);
  return (int)read(STDIN_FILENO, &byte, 1);
}
