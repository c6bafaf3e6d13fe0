// Threads that take turns on a CPU use the same protected block and the same place for their
// stacks. Their ordinary memory lies outside the bounds of all that is protected.
// status: 0
// plain status: 9
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "misuse.h"
#include "outside.h"

static const uintptr_t *bounds;

struct turn {
  volatile uint8_t *block;
  uintptr_t frame;
};

static int is_outside_bounds(const void *pointer) {
  const uintptr_t address = (uintptr_t)forge(pointer);
  return address < bounds[0] || address > bounds[1];
}

static void *work(void *notes) {
  uint8_t *key = new_key();
  char *ordinary = malloc(1);
  *(struct turn *)notes = (struct turn){forge(key), outside_frame(key)};
  CHECK(!is_outside_bounds(key) && is_outside_bounds(ordinary) && is_outside_bounds(&ordinary));
  free(ordinary);
  free(key);
  return NULL;
}

int main(void) {
  CHECK(!is_readable(new_key()));
  bounds = dlsym(RTLD_DEFAULT, "__keymoat_protected_span");
  stay_on_this_cpu();
  struct turn turns[2];
  for (int i = 0; i < 2; i++) {
    pthread_t thread = 0;
    CHECK(!pthread_create(&thread, NULL, work, &turns[i]) && !pthread_join(thread, NULL));
  }
  CHECK(turns[0].block == turns[1].block && turns[0].frame == turns[1].frame);
}
