// libc's generator, for a program that seeds it with a secret. Its state is protected, and so is
// not the one that outside code draws from.

#include "libc.h"

#include <pthread.h>
#include <stdlib.h>

enum { STATE_SIZE = 128, FIRST_SEED = 1 }; // Those of libc's own.

static struct generator {
  struct random_data position;
  char state[STATE_SIZE];
} *generator;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

struct use {
  bool seeds;
  unsigned seed;
  int32_t number;
};

static uint32_t use_inside(void *block) {
  struct use *use = block;
  if (!generator) {
    if (!(generator = keymoat_heap_allocate(sizeof *generator, LEAST_ALIGNMENT, 0)))
      keymoat_die("cannot protect the state of rand");
    initstate_r(FIRST_SEED, generator->state, STATE_SIZE, &generator->position);
  }
  if (use->seeds)
    srandom_r(use->seed, &generator->position);
  else
    random_r(&generator->position, &use->number);
  return 0;
}

static long use_generator(struct use use) {
  pthread_mutex_lock(&mutex);
  __keymoat_enter(use_inside, &use, 0);
  pthread_mutex_unlock(&mutex);
  return use.number;
}

void __keymoat_srandom(unsigned seed) { use_generator((struct use){.seeds = true, .seed = seed}); }
long __keymoat_random(void) { return use_generator((struct use){0}); }
int __keymoat_rand(void) { return (int)__keymoat_random(); }
