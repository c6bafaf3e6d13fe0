// Usage: holder KEY_FILE. It keeps the key on the heap and in a global, and answers each byte of its
// input. For a 'b' it answers at once, and is then busy with the key for good.
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIZE = 32 };

static uint8_t spare[SIZE];

__attribute__((noinline)) static int is_intact(const volatile uint8_t *key) {
  uint8_t local[SIZE];
  for (int i = 0; i < SIZE; i++)
    local[i] = key[i];
  return memcmp(local, spare, SIZE) == 0;
}

int main(int argc, char **argv) {
  uint8_t *key = malloc(SIZE);
#pragma tainter cryptotag(key)
  if (argc != 2 || read(open(argv[1], O_RDONLY), key, SIZE) != SIZE)
    exit(1);
  memcpy(spare, key, SIZE);
  for (char wish = 0; read(STDIN_FILENO, &wish, 1) == 1;) {
    if (!is_intact(key) || write(STDOUT_FILENO, "\n", 1) != 1)
      exit(1);
    while (wish == 'b' && is_intact(key)) {
    }
  }
  exit(0);
}
