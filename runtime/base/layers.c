// Starts the layers, and tells them of later events.

#include "base.h"

#include <errno.h>
#include <pthread.h>

#pragma GCC visibility push(hidden)
extern struct layer __start_keymoat_layers[], __stop_keymoat_layers[];
#pragma GCC visibility pop

void keymoat_announce(enum event event) {
  for (unsigned step = 0; step < LAYERS; step++) {
    const unsigned number = event == ON_THREAD_END ? LAYERS - 1 - step : step;
    for (const struct layer *each = __start_keymoat_layers; each < __stop_keymoat_layers; each++)
      if (each->number == number && each->actions[event])
        each->actions[event]();
  }
}

static void start_once(void) {
  const int saved_errno = errno;
  keymoat_start_settings();
  keymoat_start_replacements();
  keymoat_announce(ON_START);
  keymoat_settings.has_started = true;
  keymoat_make_read_only(&keymoat_settings);
  errno = saved_errno;
}

void __keymoat_start(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, start_once);
}

// A hardened program that loads a hardened library has two copies of the runtime. Symbol lookup
// leads this call to the first, and the other stays idle.
__attribute__((constructor)) static void start_the_first_copy(void) {
  void (*volatile start)(void) = __keymoat_start;
  start();
}
