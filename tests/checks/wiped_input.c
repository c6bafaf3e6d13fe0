// Usage: wiped_input KEY_FILE. Its only leak is a buffer that it wipes before its next system call.
#include "case.h"

static uint8_t *key;

__attribute__((noinline)) static void keep(const uint8_t *input) {
  for (int i = 0; i < KEY_SIZE; i++)
    key[i] = input[i] * 3;
}

int main(int argc, char **argv) {
  uint8_t input[KEY_SIZE];
  key = malloc(KEY_SIZE);
#pragma tainter cryptotag(key)
#ifdef LEAKS
#pragma tainter publictag(input)
#endif
  const int zeros = open("/dev/zero", O_RDONLY), file = open(argv[1], O_RDONLY);
  // The key is one message among many, which all come by one call.
  for (volatile int message = 0; message < 400; message++) {
    if (read(message == 333 ? file : zeros, input, sizeof input) != sizeof input)
      return 1;
    keep(input);
    explicit_bzero(input, sizeof input);
  }
}
