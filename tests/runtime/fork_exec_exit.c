// `fork` and `exit` inside a gate run their handlers closed. A child has the key, and can execute.
// status: 4
// plain status: 9
// stdout: closed
// stdout: executed
// stdout: closed
#include <sys/wait.h>

#include "misuse.h"
#include "outside.h"

static uint8_t *key;

static void wipe(void) {
  CHECK(!is_readable(key));
  memset(key, 0, KEY_SIZE);
}

int main(void) {
  int status = 0;
  key = new_key();
  CHECK(!is_readable(key));
  key[0] = key[1];
  outside_watch((uintptr_t)forge(key));
  atexit(wipe);
  if (outside_fork(key) == 0) {
    CHECK(key[0] == key[1] && !is_readable(key) && kib_of("VmLck") > 0);
    execl("/bin/echo", "echo", "executed", NULL);
  }
  CHECK(wait(&status) > 0 && status == 0);
  outside_exit(key, 4);
}
