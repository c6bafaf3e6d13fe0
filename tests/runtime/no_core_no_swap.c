// Protected stack, heap and global pages are left out of core dumps and locked, in a child too.
// status: 0
// plain status: 9
#include <sys/wait.h>

#include "misuse.h"

static uint8_t global[KEY_SIZE];

static void check_flags(uintptr_t address) {
  FILE *maps = fopen("/proc/self/smaps", "r");
  char line[512];
  uintptr_t start = 0, end = 0, first = 0, last = 0;
  while (fgets(line, sizeof line, maps)) {
    if (sscanf(line, "%lx-%lx", &first, &last) == 2)
      start = first, end = last;
    if (start <= address && address < end && strncmp(line, "VmFlags:", 8) == 0) {
      CHECK(strstr(line, " dd") && strstr(line, " lo"));
      return;
    }
  }
  CHECK(0);
}

static uintptr_t on_gate_stack(const uint8_t *key) { // expect: gate function
  uint8_t copy[KEY_SIZE];
  for (int i = 0; i < KEY_SIZE; i++)
    copy[i] = global[i] = key[i];
  return (uintptr_t)copy;
}

int main(void) {
  uint8_t *key = new_key(), local[KEY_SIZE];
  memcpy(local, key, KEY_SIZE);
  const uintptr_t places[] = {(uintptr_t)key, (uintptr_t)local, (uintptr_t)global,
                              on_gate_stack(key)};
  int status = 0;
  if (fork())
    CHECK(wait(&status) > 0 && status == 0);
  for (int i = 0; i < 4; i++)
    check_flags(places[i]);
}
