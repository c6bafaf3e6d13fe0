// A bug in the code of one domain does not reach another.
// status: 139
// stderr: keymoat: blocked a read .*
#include "labels.h"

int main(void) {
  uint8_t *master = malloc(KEY_SIZE), *session = calloc(1, KEY_SIZE);
#pragma tainter cryptotag(master, long_term)
#pragma tainter cryptotag(session, per_connection)
  FILL(master);
  volatile uint8_t *anywhere = forge(master);
  session[1] = anywhere[session[0]];
}
