// A thread is attached at its first gate, and gives everything back when it ends.

#include "gates.h"

#include <errno.h>

static struct stacks no_stacks = {.label = UINT64_MAX}; // No gate's short way serves it.
#define UNATTACHED {.stacks = &no_stacks, .shelter.displaced.ss_size = NOT_DISPLACED}
_Thread_local struct thread keymoat_thread = UNATTACHED;
extern _Thread_local struct thread __keymoat_thread
    __attribute__((alias("keymoat_thread"), visibility("default")));
_Atomic(pthread_t) keymoat_threads[MOST_THREADS] LARGE;
atomic_size_t keymoat_thread_limit;
static pthread_key_t at_thread_exit;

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
    keymoat_announce(ON_FIRST_GATE);
    pthread_setspecific(at_thread_exit, &keymoat_thread);
  }
  // A fault kills a thread that blocks it, before the runtime can grow a stack or blank a register.
  keymoat_set_mask(mask & ~signal_bit(SIGSEGV));
  errno = saved_errno;
}

// If a later destructor enters a gate, the thread is attached and detached once more.
static void detach_thread(void *unused) {
  (void)unused;
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  keymoat_announce(ON_THREAD_END);
  keymoat_let_close();
  keymoat_unmap_stacks(&keymoat_thread.own);
  if (keymoat_seals())
    keymoat_detach_sealer();
  *keymoat_thread.entry = 0;
  keymoat_thread = (struct thread)UNATTACHED;
  keymoat_set_mask(mask);
}

static void forget_other_threads(void) {
  for (size_t i = 0; i < keymoat_thread_limit; i++)
    if (&keymoat_threads[i] != keymoat_thread.entry)
      keymoat_threads[i] = 0;
}

static void attach(void) {
  if (keymoat_settings.codec)
    keymoat_attach_coder();
  if (keymoat_seals())
    keymoat_attach_sealer();
}

static void start(void) {
  if (keymoat_settings.codec)
    keymoat_start_coding();
  if ((errno = pthread_key_create(&at_thread_exit, detach_thread)) ||
      (errno = pthread_atfork(NULL, NULL, forget_other_threads)))
    keymoat_die("cannot watch for the end of threads");
}

LAYER(GATES, [ON_START] = start, [ON_FIRST_GATE] = attach);
