#include "pad.h"

#include <unistd.h>

int main(void) {
  unsigned char key[16], text[] = "a short message";
#pragma tainter cryptotag(key)
  struct pad pad;
  if (read(STDIN_FILENO, key, sizeof key) != sizeof key)
    return 1;
  pad_init(&pad, key);
  pad_apply(&pad, text, sizeof text);
  return write(STDOUT_FILENO, text, sizeof text) != sizeof text;
}
