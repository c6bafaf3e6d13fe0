// Threads start with the key closed and no domain begun, and are cancelled by a handler of ours.

#include "libc.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <threads.h>

REPLACE(pthread_create, our_pthread_create);
REPLACE(thrd_create, our_thrd_create);
REPLACE(pthread_cancel, our_pthread_cancel);

// A new thread inherits its creator's rights and registers, so it is created from closed code.
struct creation {
  pthread_t thread, *place;
  pthread_attr_t attributes;
  bool has_attributes;
  void *(*function)(void *);
  thrd_start_t c11_function;
  void *argument;
  int result;
};

// It inherits the domains that its creator has begun, too, and must give those up.
static struct creation start_afresh(void *block) {
  const struct creation new = *(struct creation *)block;
  free(block);
  keymoat_join_domains();
  return new;
}

static void *start_with_domains(void *block) {
  const struct creation new = start_afresh(block);
  return new.function(new.argument);
}

static int start_c11_with_domains(void *block) {
  const struct creation new = start_afresh(block);
  return new.c11_function(new.argument);
}

static uint32_t create_closed(void *block) {
  struct creation *new = block, *copy = NULL;
  pthread_t *place = new->place ? new->place : &new->thread;
  if (keymoat_has_domains() && !(copy = malloc(sizeof *copy))) {
    new->result = new->c11_function ? thrd_nomem : EAGAIN;
    return 0;
  }
  void *argument = copy ? memcpy(copy, new, sizeof *new) : new->argument;
  if (new->c11_function)
    new->result =
        NEXT(thrd_create)(place, copy ? start_c11_with_domains : new->c11_function, argument);
  else
    new->result = NEXT(pthread_create)(place, new->has_attributes ? &new->attributes : NULL,
                                       copy ? start_with_domains : new->function, argument);
  if (new->result)
    free(copy);
  keymoat_wrap_glibc_handlers();
  return 0;
}

static int create(pthread_t *place, struct creation new) {
  if (!keymoat_may_add_thread()) {
    *place = pthread_self(); // A program that joins it anyway gets an error, and no crash.
    return new.c11_function ? thrd_error : EPERM;
  }
  new.place = keymoat_pages_are_protected(place) ? NULL : place;
  keymoat_run_closed(create_closed, &new, sizeof new);
  if (!new.place)
    *place = new.thread;
  return new.result;
}

static int our_pthread_create(pthread_t *place, const pthread_attr_t *attributes,
                              void *(*function)(void *), void *argument) {
  struct creation new = {.has_attributes = attributes, .function = function, .argument = argument};
  if (attributes)
    new.attributes = *attributes;
  return create(place, new);
}

static int our_thrd_create(thrd_t *place, thrd_start_t function, void *argument) {
  return create(place, (struct creation){.c11_function = function, .argument = argument});
}

static void *cancel_itself(void *unused) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
  NEXT(pthread_cancel)(pthread_self());
  return unused;
}

// glibc installs its handler in the first call that needs it, which is too late to wrap it.
static void prepare_cancellation(void) {
  int state = 0;
  pthread_t helper = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
  if (our_pthread_create(&helper, NULL, cancel_itself, NULL) == 0)
    pthread_join(helper, NULL);
  pthread_setcancelstate(state, NULL);
  keymoat_wrap_glibc_handlers();
}

static int our_pthread_cancel(pthread_t thread) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (keymoat_settings.has_started && !__libc_single_threaded)
    pthread_once(&once, prepare_cancellation);
  const int result = NEXT(pthread_cancel)(thread);
  keymoat_wrap_glibc_handlers();
  return result;
}
