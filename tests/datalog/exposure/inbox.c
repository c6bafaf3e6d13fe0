// A server that gets keys and other requests in one buffer, and echoes from any offset. It starts
// by telling its peer the offset of the stored key.
#include "case.h"

enum { ADD, USE, ECHO };

struct request {
  long kind, offset;
  uint8_t body[KEY_SIZE];
};

static uint8_t *stored;

static void copy(uint8_t *to, const volatile uint8_t *from) {
  for (int i = 0; i < KEY_SIZE; i++)
    to[i] = from[i];
}

static void add(const uint8_t *body) { copy(stored, body); }

static void use(void) {
  uint8_t text[TEXT_SIZE] = {0};
#pragma tainter mxortag(text)
#pragma tainter publictag(text)
  stream_xor(text, text, sizeof text, stored);
  emit(text, sizeof text);
}

static void echo(const volatile uint8_t *body, long offset) {
  uint8_t reply[KEY_SIZE];
#pragma tainter publictag(reply)
#if ECHOES_BY == 1
  copy(reply, body + offset);
#elif ECHOES_BY == 2
  for (int i = 0; i < KEY_SIZE; i++)
    for (int guess = 0; guess < 256; guess++)
      if (body[offset + i] == guess)
        reply[i] = guess;
#else
  for (int i = 0; i < KEY_SIZE; i++)
    reply[i] = body[offset + i];
#endif
  emit(reply, sizeof reply);
}

static void handle(const struct request *request) {
  if (request->kind == ADD)
    add(request->body);
  else if (request->kind == USE)
    use();
  else
    echo(request->body, request->offset);
}

int main(void) {
  struct request *inbox = malloc(sizeof *inbox);
  stored = malloc(KEY_SIZE);
#pragma tainter cryptotag(stored)
  dprintf(STDOUT_FILENO, "%ld\n", (long)((uintptr_t)stored - (uintptr_t)inbox->body));
  while (read(STDIN_FILENO, inbox, sizeof *inbox) == sizeof *inbox)
    handle(inbox);
}
