// The *watcher* seals an idle window. A timer's signal would cut the program's own waits short, so
// it is a thread. libc does not know of it, so it uses no TLS, and would keep the rights that the
// process gives up. So it lasts only while the window has pages, and for one *term* at most.

#include "state.h"

#include <errno.h>
#include <linux/futex.h>
#include <time.h>

// Both count naps.
enum { IDLE = 2, TERM = 60 * (IDLE + 2), STACK_SIZE = 16 << 10 };

atomic_bool keymoat_is_busy, keymoat_window_is_unwatched;
static atomic_bool is_watched;
static atomic_int must_stop;
static atomic_int watcher; // The kernel clears this when that thread has left its stack.
static int last_watcher;
static long process;

bool keymoat_window_is_watched(void) { return watcher; }

static void nap(void) {
  enum { MILLION = 1000000, BILLION = 1000 * MILLION };
  const long nanoseconds = (long)keymoat_settings.idle_milliseconds * MILLION / (IDLE + 2);
  const struct timespec length = {nanoseconds / BILLION, nanoseconds % BILLION};
  OWN_CALL(SYS_futex, &must_stop, FUTEX_WAIT_PRIVATE, false, &length);
}

static void sleep_briefly(void) {
  OWN_CALL(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){.tv_nsec = 1000});
}

static void watch(void) {
  for (bool goes_on = true; goes_on;) {
    for (int naps = 0, quiet = 0; naps < TERM && quiet < IDLE && !must_stop; naps++) {
      nap();
      quiet = atomic_exchange(&keymoat_is_busy, false) ? 0 : quiet + 1;
    }
    keymoat_lock_window();
    const bool has_pages = keymoat_seal_window();
    is_watched = goes_on = has_pages && !must_stop;
    keymoat_window_is_unwatched = has_pages && !goes_on;
    keymoat_unlock_window();
  }
  sleep_briefly(); // The kernel saves its cleared registers over any that it saved before.
}

static void wait_for_watcher(void) {
  for (int id = 0; (id = watcher);)
    OWN_CALL(SYS_futex, &watcher, FUTEX_WAIT, id);
}

void keymoat_forget_watcher(void) {
  process = OWN_CALL(SYS_getpid);
  is_watched = keymoat_window_is_unwatched = must_stop = watcher = last_watcher = 0;
}

// A thread of the child of `vfork` would end when that does.
void keymoat_watch_window(void) {
  static _Alignas(STACK_ALIGNMENT) char stack[STACK_SIZE];
  keymoat_is_busy = true;
  if (is_watched)
    return;
  wait_for_watcher();
  must_stop = false;
  if (OWN_CALL(SYS_getpid) == process)
    last_watcher = (int)keymoat_start_bare_thread(stack + sizeof stack, &watcher, watch);
  is_watched = watcher;
  keymoat_window_is_unwatched = !is_watched;
}

void keymoat_seal_if_unwatched(void) {
  if (keymoat_window_is_unwatched)
    keymoat_window_is_unwatched = keymoat_seal_window();
}

// Some system calls fail while the kernel still counts a second thread.
static long rest(void *start, size_t size, long third, long fourth) {
  enum { PATIENCE = 1000 };
  (void)start, (void)size, (void)third, (void)fourth;
  keymoat_lock_window();
  const int id = last_watcher;
  last_watcher = 0;
  must_stop = true;
  keymoat_window_is_unwatched = keymoat_seal_window() && !is_watched;
  keymoat_unlock_window();
  OWN_CALL(SYS_futex, &must_stop, FUTEX_WAKE_PRIVATE, 1);
  while (id > 0 && watcher == id)
    OWN_CALL(SYS_futex, &watcher, FUTEX_WAIT, id);
  // The ID may be another thread's by now.
  for (int tries = 0; id > 0 && tries < PATIENCE && !OWN_CALL(SYS_tgkill, process, id, 0); tries++)
    sleep_briefly();
  return 0;
}

void keymoat_rest(void) {
  if (keymoat_seals())
    keymoat_with_window(NULL, 0, 0, 0, rest);
}
