// A handler that is installed behind the runtime's back is refused when it interrupts a gate.
// status: 139
// stderr: keymoat: a signal handler that the runtime did not see .*; install it with sigaction
// backend: pkey
#include <signal.h>

#include "misuse.h"
#include "outside.h"

int __sigaction(int number, const struct sigaction *action, struct sigaction *old);

static void on_signal(int number) {}

int main(void) {
  __sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
  outside_raise(new_key(), SIGUSR1);
}
