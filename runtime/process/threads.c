// A thread's life: it starts with the key closed, is attached at its first gate, and gives
// everything back when it ends.

#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <threads.h>

static struct stacks no_stacks = {.label = UINT64_MAX}; // No gate's short way serves it.
_Thread_local struct thread keymoat_thread = {.stacks = &no_stacks};
extern _Thread_local struct thread __keymoat_thread
    __attribute__((alias("keymoat_thread"), visibility("default")));
_Atomic(pthread_t) keymoat_threads[MOST_THREADS] LARGE;
atomic_size_t keymoat_thread_limit;
static pthread_key_t at_thread_exit;

struct thread_variable {
  struct thread_variable *next;
  void **slot;
};

static _Atomic(pthread_t) *claim_entry(void) {
  for (size_t i = 0; i < MOST_THREADS; i++) {
    pthread_t none = 0;
    if (keymoat_threads[i] ||
        !atomic_compare_exchange_strong(&keymoat_threads[i], &none, pthread_self()))
      continue;
    size_t limit = keymoat_thread_limit;
    while (limit <= i && !atomic_compare_exchange_weak(&keymoat_thread_limit, &limit, i + 1)) {
    }
    return &keymoat_threads[i];
  }
  errno = EAGAIN;
  keymoat_die("more than 65536 threads use secrets at once");
}

void keymoat_attach_thread(void) {
  if (keymoat_thread.entry)
    return;
  __keymoat_start();
  const int saved_errno = errno;
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  if (!keymoat_thread.entry) { // A signal handler may have got here first.
    keymoat_thread.entry = claim_entry();
    keymoat_wrap_glibc_handlers();
    keymoat_add_signal_stack();
    pthread_setspecific(at_thread_exit, &keymoat_thread);
  }
  // A fault kills a thread that blocks it, before the runtime can grow a stack or blank a register.
  keymoat_set_mask(mask & ~signal_bit(SIGSEGV));
  keymoat_yield_to_crash();
  errno = saved_errno;
}

// If a later destructor enters a gate, the thread is attached and detached once more.
static void detach_thread(void *unused) {
  (void)unused;
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  keymoat_leave_domains();
  for (struct thread_variable *each = NULL; (each = keymoat_thread.variables); free(each)) {
    keymoat_thread.variables = each->next;
    keymoat_heap_free(*each->slot);
    *each->slot = NULL;
  }
  keymoat_leave_shelter();
  keymoat_remove_signal_stack();
  keymoat_unmap_stacks(&keymoat_thread.own);
  *keymoat_thread.entry = 0;
  keymoat_thread = (struct thread){.stacks = &no_stacks};
  keymoat_set_mask(mask);
}

static void forget_other_threads(void) {
  for (size_t i = 0; i < keymoat_thread_limit; i++)
    if (&keymoat_threads[i] != keymoat_thread.entry)
      keymoat_threads[i] = 0;
}

void keymoat_start_threads(void) {
  if ((errno = pthread_key_create(&at_thread_exit, detach_thread)) ||
      (errno = pthread_atfork(NULL, NULL, forget_other_threads)))
    keymoat_die("cannot watch for the end of threads");
}

void *__keymoat_thread_variable(void **slot, size_t size, size_t alignment, const void *initial,
                                keymoat_label label) {
  if (*slot)
    return *slot;
  struct thread_variable *entry = malloc(sizeof *entry);
  *slot = keymoat_heap_allocate(size, alignment, label);
  if (!entry || !*slot)
    keymoat_die("cannot make a secret thread-local variable");
  if (initial)
    keymoat_copy(*slot, initial, size);
  *entry = (struct thread_variable){keymoat_thread.variables, slot};
  keymoat_thread.variables = entry;
  return *slot;
}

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
