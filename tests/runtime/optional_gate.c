// A loop whose pointer only may be the key runs closed on an ordinary buffer.
// status: 139
// stderr: keymoat: blocked a read .*
// stdout: last
#include "misuse.h"

static uint8_t total;
#pragma tainter publictag(total)

int main(int argc, char **argv) {
  uint8_t banner[KEY_SIZE] = "public", *buffers[] = {new_key(), banner};
  const uintptr_t distance = (uintptr_t)forge(buffers[0]) - (uintptr_t)forge(banner);
  for (int round = 0; round < 3; round++) {
    uint8_t *data = buffers[round > 0];
    const uintptr_t start = round < 2 ? 0 : distance;
    data[0] = 1; // expect: gate guarded
    CHECK(write(STDOUT_FILENO, "last\n", round < 2 ? 0 : 5) >= 0);
    for (int i = 0; i < KEY_SIZE; i++) // expect: gate guarded
      total += data[start + i];
  }
  return !total && argc > 1;
}
