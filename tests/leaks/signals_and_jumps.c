// A timer interrupts the cipher, and its handler jumps out of it, many times over.
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "case.h"

static sigjmp_buf restart;
static volatile sig_atomic_t ticks;

static void on_tick(int number) {
  if (++ticks == 10)
    checkpoint();
  if (ticks % 2 && ticks < 30)
    siglongjmp(restart, 1);
}

int main(int argc, char **argv) {
  static uint8_t key[KEY_SIZE], scratch[1024];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  signal(SIGALRM, on_tick);
  if (!sigsetjmp(restart, 1))
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
  while (ticks < 30)
    stream_xor(scratch, scratch, sizeof scratch, key);
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  return finish(argv[2], key);
}
