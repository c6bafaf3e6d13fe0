// A timer interrupts a row of short gates, also as they change the alternate stack and put it back.
// Its handler jumps out, and must find its own stack each time.
// status: 0
// plain status: 9
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "misuse.h"

enum { SIGNALS = 20000 };

static char alternate[1 << 16];
static sigjmp_buf way_out;
static volatile int handled;

static void on_timer(int number) {
  handled++;
  siglongjmp(way_out, 1);
}

int main(void) {
  uint8_t *key = new_key();
  stack_t now;
  CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL) == 0);
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_ONSTACK}, NULL);
  sigsetjmp(way_out, 1);
  CHECK(!is_readable(key));
  if (handled < scaled(SIGNALS)) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 10 + handled % 20}, NULL);
    for (;; sched_yield())
      key[0]++;
  }
  key[0]++;
  CHECK(sigaltstack(NULL, &now) == 0 && now.ss_sp == alternate);
}
