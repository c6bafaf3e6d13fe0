// The program sees its own handlers, and they get its ordinary faults.
// status: 7
// plain status: 7
#include <signal.h>

#include "misuse.h"

static void on_fault(int number, siginfo_t *details, void *context) {
  _exit(details->si_addr == (void *)8 ? 7 : 8);
}

int main(void) {
  struct sigaction ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, old;
  CHECK(new_key() && sigaction(SIGSEGV, &ours, &old) == 0 && old.sa_handler == SIG_DFL);
  CHECK(sigaction(SIGSEGV, NULL, &old) == 0 && old.sa_sigaction == on_fault);
  CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL && signal(SIGUSR1, SIG_DFL) == SIG_IGN);
  return *forge((void *)8);
}
