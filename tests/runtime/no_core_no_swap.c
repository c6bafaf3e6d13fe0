// Protected stack, heap and global pages are left out of core dumps and locked, in a child too.
// status: 0
// plain status: 9
#include <sys/wait.h>

#include "misuse.h"

static uint8_t global[KEY_SIZE];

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
    CHECK(has_flag((void *)places[i], "dd") && has_flag((void *)places[i], "lo"));
}
