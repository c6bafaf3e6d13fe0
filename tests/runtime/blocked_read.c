// status: 139
// stderr: keymoat: blocked a read of protected memory at 0x[0-9a-f]+ by snoop \(.*\+0x[0-9a-f]+\)
#include "misuse.h"

__attribute__((noinline)) static int snoop(volatile uint8_t *address) { return *address & 0; }

int main(void) { return snoop(forge(new_key())); }
