// Usage: ladder KEY_FILE. Each bit of the key decides whether two numbers change places.
#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

static uint64_t numbers[2] = {3, 5};

// It runs in constant time. But for a bit that is 0, it stores what was there before.
__attribute__((noinline)) static void swap_if(uint64_t bit, uint64_t *both) {
  const uint64_t difference = (both[0] ^ both[1]) & -bit;
  for (int i = 0; i < 2; i++)
    both[i] ^= difference;
}

__attribute__((noinline)) void climb(const uint8_t *key) {
  for (int at = 0; at < 32; at++) {
    swap_if(key[at / 8] >> at % 8 & 1, numbers);
    numbers[0] = numbers[0] * 0x9e3779b97f4a7c15 + numbers[1];
  }
}

int main(int argc, char **argv) {
  uint8_t key[4];
#pragma tainter cryptotag(key)
  if (argc != 2 || read(open(argv[1], O_RDONLY), key, sizeof key) != sizeof key)
    return 1;
  climb(key);
  return write(STDOUT_FILENO, numbers, sizeof numbers) != sizeof numbers;
}
