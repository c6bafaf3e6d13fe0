// Usage: threaded_host LIBRARY live|joined. It has had a second thread when it loads the library.
#include <dlfcn.h>
#include <pthread.h>

#include "misuse.h"

static void *work(void *stays) {
  while (stays)
    pause();
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread = 0;
  const int stays = strcmp(argv[2], "live") == 0;
  CHECK(pthread_create(&thread, NULL, work, stays ? &thread : NULL) == 0);
  CHECK(stays || pthread_join(thread, NULL) == 0);
  void *library = dlopen(argv[1], RTLD_NOW);
  void *(*keeper_new)(void) = (void *(*)(void))dlsym(library, "keeper_new");
  CHECK(keeper_new && keeper_new());
  puts("loaded");
}
