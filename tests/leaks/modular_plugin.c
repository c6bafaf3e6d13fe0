// A secret goes to a plug-in, here libc's `memcpy`, which runs open only when it is given one.
// flags: --keymoat-analysis=modular --keymoat-allow-unmodelled
// warns: 'from' is secret, and is passed to '(unknown function)', which has no model
#include <dlfcn.h>

#include "case.h"

static void *(*plugin)(void *, const void *, size_t);

static void move(void *to, const void *from) {
  plugin(to, from, KEY_SIZE); // expect: gate guarded, declassified caller_memory
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE], copy[KEY_SIZE], name[KEY_SIZE] = "public", other[KEY_SIZE];
#pragma tainter cryptotag(key)
#pragma tainter cryptotag(copy)
  plugin = dlsym(dlopen("libc.so.6", RTLD_NOW), "memcpy");
  load(argv[1], key, sizeof key);
  move(copy, key);
  move(other, name);
  finish(argv[2], copy);
  emit(other, sizeof other);
}
