// `mprotect` opens a secret to all threads at once, so it keeps its promises only to a process that
// has one. Unless the user has accepted that weakness, the runtime sees that there is only one.

#include "ways.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_MILLISECONDS = 50 };

// Whether some unit was linked without --keymoat-allow-threads-without-keys, and some with it.
static atomic_bool has_strict_unit, has_lenient_unit;
static atomic_bool keeps_to_one_thread;

static void explain(const char *outcome) {
  keymoat_say(outcome, ": without a memory protection key, any thread can read a secret while ",
              "another uses it; link with --keymoat-protect=encrypt, which needs no keys; or to ",
              "accept that, set KEYMOAT_BACKEND=mprotect or link with ",
              "--keymoat-allow-threads-without-keys", NULL);
}

// glibc only knows whether there has ever been a second thread. The kernel still counts one for a
// moment after it has been joined.
static bool is_alone(bool if_unknown) {
  enum { LINKS_WITH_ONE_THREAD = 3 };
  for (int waited = 0; !__libc_single_threaded; waited++) {
    struct stat tasks;
    if (stat("/proc/self/task", &tasks))
      return if_unknown;
    if (tasks.st_nlink <= LINKS_WITH_ONE_THREAD + (nlink_t)keymoat_window_is_watched())
      break;
    if (waited == PATIENCE_MILLISECONDS)
      return false;
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  }
  return true;
}

static bool admit(bool is_strict, const char *refusal) {
  static atomic_flag has_spoken = ATOMIC_FLAG_INIT;
  if (keymoat_settings.chose_mprotect)
    return true;
  if (is_strict && !is_alone(keeps_to_one_thread)) {
    explain(refusal);
    return false;
  }
  keeps_to_one_thread = keeps_to_one_thread || is_strict;
  if (!atomic_flag_test_and_set(&has_spoken))
    keymoat_say(keymoat_uses_keys()
                    ? "there are too few protection keys for all domains; the rest use mprotect, "
                    : "no memory protection key is available; falling back to mprotect, ",
                is_strict ? "which is slower and allows only one thread"
                          : "which is slower and opens secrets to all threads at once",
                NULL);
  return true;
}

// A constructor cannot make `dlopen` fail.
static void admit_unit(atomic_bool *kind) {
  __keymoat_start();
  const int saved_errno = errno;
  *kind = true;
  if (keymoat_labels.lack_keys &&
      !admit(has_strict_unit, "cannot load hardened code into a process with several threads"))
    _exit(EXIT_FAILURE);
  errno = saved_errno;
}

void __keymoat_admit(const char *unused) {
  (void)unused;
  admit_unit(&has_strict_unit);
}

void __keymoat_admit_any_threads(const char *unused) {
  (void)unused;
  admit_unit(&has_lenient_unit);
}

bool keymoat_admit_domains(void) {
  return keymoat_uses_keys() ||
         admit(!has_lenient_unit, "cannot make a domain in a process with several threads");
}

bool keymoat_may_add_thread(void) {
  static atomic_flag has_spoken = ATOMIC_FLAG_INIT;
  if (keeps_to_one_thread && !atomic_flag_test_and_set(&has_spoken))
    explain("cannot start a second thread");
  return !keeps_to_one_thread;
}

void keymoat_check_one_thread(void) {
  const int saved_errno = errno;
  if (keeps_to_one_thread && !is_alone(true)) {
    explain("cannot go on, since a second thread has started");
    _exit(EXIT_FAILURE);
  }
  errno = saved_errno;
}

REPLACE(clone, our_clone);

struct child {
  int (*function)(void *);
  void *argument;
};

static int start_sealed_child(void *block) {
  const struct child *child = block;
  keymoat_after_fork(true);
  return child->function(child->argument);
}

static int our_clone(int (*function)(void *), void *stack, int flags, void *argument, ...) {
  if ((flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM && !keymoat_may_add_thread()) {
    errno = EPERM;
    return -1;
  }
  va_list more;
  va_start(more, argument);
  void *parents_id = va_arg(more, void *), *storage = va_arg(more, void *);
  void *childs_id = va_arg(more, void *);
  va_end(more);
  if (!keymoat_seals() || flags & CLONE_VM)
    return NEXT(clone)(function, stack, flags, argument, parents_id, storage, childs_id);
  struct child child = {function, argument};
  if (keymoat_is_sealable(&child))
    keymoat_refuse("a sealed process cannot call clone ", "inside a gate");
  keymoat_before_fork();
  const int id =
      NEXT(clone)(start_sealed_child, stack, flags, &child, parents_id, storage, childs_id);
  keymoat_after_fork(false);
  return id;
}
