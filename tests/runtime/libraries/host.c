// Usage: host SCENE LIBRARY OTHER. Loads hardened libraries when it is already under way.
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "misuse.h"

#define CALL(library, type, name) ((type(*)())dlsym(library, #name))

static void *first, *keeper;
static sem_t loaded;

static void look(int number) { CHECK(!is_readable(keeper)); }

static void *started_early(void *unused) {
  sem_wait(&loaded);
  look(0);
  CHECK(CALL(first, int, keeper_is_latest)(keeper));
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t early = 0;
#ifdef HARDENED
  CHECK(!is_readable(new_key()));
#endif
  signal(SIGUSR1, look);
  CHECK(!sem_init(&loaded, 0, 0) && !pthread_create(&early, NULL, started_early, NULL));
  CHECK((first = dlopen(argv[2], RTLD_NOW)));
  keeper = CALL(first, void *, keeper_new)();
  CHECK(!sem_post(&loaded) && !pthread_join(early, NULL));
  signal(SIGUSR2, look);
  CALL(first, void, keeper_raise)(keeper, SIGUSR1);
  CALL(first, void, keeper_raise)(keeper, SIGUSR2);

  void *other = dlopen(argv[3], RTLD_NOW);
  if (strcmp(argv[1], "two") == 0) {
    void *its_keeper = CALL(other, void *, keeper_new)();
    CHECK(!is_readable(its_keeper) && CALL(other, int, keeper_is_latest)(its_keeper));
    CHECK(dlclose(other) == 0 && CALL(first, int, keeper_is_latest)(keeper));
  } else if (strcmp(argv[1], "late_handler") == 0) {
    CALL(other, void, install)(look);
    CALL(first, void, keeper_raise)(keeper, SIGUSR1);
  } else if (strcmp(argv[1], "exception") == 0) {
    CHECK(CALL(other, int, catches)(dlsym(first, "keeper_call"), keeper));
    look(0);
  } else {
    free(keeper);
  }
}
