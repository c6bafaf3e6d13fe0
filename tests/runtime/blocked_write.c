// The program's own handler does not get to hide a blocked access.
// status: 139
// stderr: keymoat: blocked a write of protected memory at .* by main .*
#include <signal.h>

#include "misuse.h"

static uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)

static void carry_on(int number) { _exit(0); }

int main(void) {
  signal(SIGSEGV, carry_on);
  *forge(key) = 1;
}
