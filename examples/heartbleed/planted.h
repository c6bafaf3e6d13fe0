// Two bugs, planted on purpose, in the answer to a made-up heartbeat. Never ship this.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// 'E' asks for `length` bytes of the request back. 'P' asks for those at `address`.
struct heartbeat {
  uint64_t kind, length, address;
};

// Returns a reply of `*length` bytes, or null.
static char *answer_heartbeat(const unsigned char *request, size_t size, size_t *length) {
  struct heartbeat asked;
  if (size < sizeof asked)
    return NULL;
  memcpy(&asked, request, sizeof asked);
  char *reply = malloc(*length = asked.length);
  if (reply && asked.kind == 'E')
    memcpy(reply, request, asked.length); // The over-read: `length` may be more than `size`.
  else if (reply)
    memcpy(reply, (void *)asked.address, asked.length); // NOLINT: the arbitrary read.
  return reply;
}
