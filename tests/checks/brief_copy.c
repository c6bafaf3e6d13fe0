// Usage: brief_copy KEY_FILE. Something that flowed from the key is readable between two gates,
// with no system call near.
#include "case.h"

static uint8_t key[KEY_SIZE];
static volatile uint8_t shown[KEY_SIZE];

__attribute__((noinline)) static void show(void) {
  for (int i = 0; i < KEY_SIZE; i++)
    shown[i] = key[i] * 3;
}

__attribute__((noinline)) static void hide(void) {
  for (int i = 0; i < KEY_SIZE; i++)
    shown[i] = 0;
}

int main(int argc, char **argv) {
#pragma tainter cryptotag(key)
#pragma tainter publictag(shown)
  load(argv[1], key, sizeof key);
  show();
  hide();
}
