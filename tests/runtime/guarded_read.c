// Where a pointer only may be the key, a read from an ordinary buffer finds the key closed.
// status: 139
// stderr: keymoat: blocked a read .*
// stdout: last
#include "misuse.h"

static uint8_t total[1];

static void add_up(const uint8_t *data, uintptr_t start) { // expect: gate guarded
  for (int i = 0; i < KEY_SIZE; i++)
    total[0] += data[start + i];
}

int main(int argc, char **argv) {
#pragma tainter publictag(total)
  uint8_t banner[KEY_SIZE] = "public", *buffers[] = {new_key(), banner};
  const uintptr_t distance = (uintptr_t)forge(buffers[0]) - (uintptr_t)forge(banner);
  const int sink = open("/dev/null", O_WRONLY);
  for (int i = 0; i < 2; i++)
    CHECK(write(sink, buffers[i], KEY_SIZE) == KEY_SIZE); // expect: gate guarded
  for (int i = 0; i < 3; i++) {
    CHECK(i < 2 || write(STDOUT_FILENO, "last\n", 5) == 5);
    add_up(buffers[i > 0], i < 2 ? 0 : distance);
  }
}
