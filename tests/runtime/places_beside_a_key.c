// A `jmp_buf` and a `ucontext_t` work in a struct that is protected for its key.
// status: 134
// stdout: resumed 3 times
// stderr: keymoat: a coroutine's stack or uc_link shares its buffer with a secret; .*
// plain status: 9
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include "misuse.h"

static struct job {
  uint8_t key[KEY_SIZE];
  sigjmp_buf on_error;
  ucontext_t context;
} job;
#pragma tainter cryptotag(job.key)

static ucontext_t scheduler;
static char stack[1 << 16];
static volatile int turns;

static void work(void) {
  sigset_t mask;
  if (!sigsetjmp(job.on_error, 1)) {
    CHECK(!sigfillset(&mask) && !sigprocmask(SIG_BLOCK, &mask, NULL));
    siglongjmp(job.on_error, 1);
  }
  CHECK(!sigprocmask(SIG_BLOCK, NULL, &mask) && !sigismember(&mask, SIGUSR1));
  for (; turns < 3; turns++) {
    job.key[turns] += job.key[0];
    swapcontext(&job.context, &scheduler);
    CHECK(!is_readable(job.key));
  }
}

static void start(ucontext_t *link) {
  getcontext(&job.context);
  job.context.uc_stack = (stack_t){stack, 0, sizeof stack};
  job.context.uc_link = link;
  makecontext(&job.context, work, 0);
}

int main(void) {
  start(&scheduler);
  for (int i = 0; i < 4; i++)
    CHECK(swapcontext(&scheduler, &job.context) == 0);
  dprintf(STDOUT_FILENO, "resumed %d times\n", turns);
  start(&job.context);
}
