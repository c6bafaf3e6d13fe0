// A handler on the alternate stack mends a fault inside a gate, and finds no register of the gate.
// status: 0
// plain status: 9
#define _GNU_SOURCE
#include <signal.h>
#include <sys/mman.h>

#include "misuse.h"
#include "outside.h"

static char alternate[1 << 17];
static int *page;

static int stack_shows_key(void) {
  return memmem(alternate, sizeof alternate, "QQQQQQQQ", 8) != NULL;
}

static void on_fault(int number, siginfo_t *details, void *context) {
  CHECK(details->si_addr == page && !stack_shows_key());
  CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE) == 0);
}

int main(void) {
  uint8_t *key = memset(new_key(), 'Q', KEY_SIZE);
  page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(sigaltstack(&(stack_t){alternate, 0, sizeof alternate}, NULL) == 0);
  const struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
  outside_store(key, page);
  CHECK(*page == 1 && !stack_shows_key() && !is_readable(key));
}
