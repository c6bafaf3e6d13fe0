// The program that the files in this folder are about.
#include <stdint.h>
#include <string.h>
#include <unistd.h>

void vendor_expand(uint8_t *schedule, const uint8_t *key);

struct session {
  uint8_t key[32];
};

static volatile int order;

static void seal(uint8_t *text, const uint8_t *secret) {
  uint8_t schedule[32];
  vendor_expand(schedule, secret);
  for (int i = 0; i < 32; i++)
    text[i] ^= schedule[i];
}

int main(void) {
  static struct session session;
  uint8_t text[32] = "a letter";
  if (read(STDIN_FILENO, session.key, 32) != 32)
    return 1;
  order = memcmp(session.key, text, 1);
  seal(text, session.key);
  return write(STDOUT_FILENO, text, sizeof text) != sizeof text;
}
