// A handler that asks for the alternate stack takes nothing of the interrupted one, which may be tiny.
// status: 0
// plain status: 9
#include <signal.h>
#include <ucontext.h>

#include "misuse.h"
#include "outside.h"

enum { USED = 1024, SPARE = 16 << 10 };

static char alternate[1 << 16];
static _Alignas(16) char stack[SPARE + USED];
static uint8_t *key;
static volatile int handled;

static void on_signal(int number) { handled += key[0] == key[1] ? 1 : (getpid(), 1); }

static void run_on_little(void) { raise(SIGUSR1); }

int main(void) {
  key = new_key();
  CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL) == 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);

  ucontext_t back, little;
  getcontext(&little);
  little.uc_stack = (stack_t){stack + SPARE, 0, USED};
  little.uc_link = &back;
  makecontext(&little, run_on_little, 0);
  swapcontext(&back, &little);
  for (int i = 0; i < SPARE; i++)
    CHECK(stack[i] == 0);
  CHECK(handled == 2 && !is_readable(key));
}
