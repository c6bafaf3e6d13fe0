// Handlers that interrupt a gate nest, use gates themselves, and get the stack they asked for.
// status: 0
// plain status: 9
#include <signal.h>

#include "misuse.h"
#include "outside.h"

static char alternate[1 << 17];
static uint8_t *key;
static sigjmp_buf way_out;
static volatile int depth, deepest;

static void on_signal(int number) {
  stack_t now;
  CHECK(!is_readable(key) && sigaltstack(NULL, &now) == 0);
  CHECK(!!(now.ss_flags & SS_ONSTACK) == (number == SIGUSR2 || depth > 0));
  deepest = ++depth;
  if (number == SIGUSR2 && depth < 4)
    outside_raise(key, SIGUSR2);
  else if (number == SIGUSR2)
    outside_raise(key, SIGUSR1);
  else if (depth > 1)
    siglongjmp(way_out, 1);
  depth--;
}

int main(void) {
  key = new_key();
  CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL) == 0);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
  const struct sigaction nesting = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK | SA_NODEFER};
  sigaction(SIGUSR2, &nesting, NULL);
  for (volatile int round = 0; round < 200; round++) {
    depth = 0;
    outside_raise(key, SIGUSR1);
    CHECK(deepest == 1);
    if (!sigsetjmp(way_out, 1))
      outside_raise(key, SIGUSR2);
    CHECK(deepest == 5 && !is_readable(key));
  }
}
