// A timer interrupts the cipher. Its handler, on an alternate stack, looks around and jumps out.
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "case.h"

static char alternate[1 << 16];
static sigjmp_buf way_out;
static volatile int ticks;

static void on_tick(int number, siginfo_t *details, void *context) {
  if (++ticks == 5)
    checkpoint();
  siglongjmp(way_out, 1);
}

int main(int argc, char **argv) {
  static uint8_t key[KEY_SIZE], stream[TEXT_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], key, sizeof key);
  sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL);
  sigaction(SIGALRM,
            &(struct sigaction){.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
  sigsetjmp(way_out, 1);
  if (ticks < 10) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 500}}, NULL);
    for (;;)
      stream_xor(stream, key, KEY_SIZE, key);
  }
  return finish(argv[2], key);
}
