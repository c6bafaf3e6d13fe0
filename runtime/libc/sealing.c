// The functions of libc that would get in the way of sealing. In any other process they are libc's.

#include "libc.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

// No thread may block the signals that bring its pages in.

static const sigset_t *without_paging(const sigset_t *set, sigset_t *copy) {
  if (!keymoat_seals() || !set)
    return set;
  *copy = *set;
  copy->__val[0] &= ~paging_signals();
  return copy;
}

#define MASKING(name)                                                                              \
  REPLACE(name, our_##name);                                                                       \
  static int our_##name(int how, const sigset_t *set, sigset_t *old) {                             \
    sigset_t copy;                                                                                 \
    return NEXT(name)(how, without_paging(set, &copy), old);                                       \
  }

MASKING(sigprocmask)
MASKING(pthread_sigmask)

// The watcher of the window must keep no rights that the process gives up, nor count as a thread.

#define AT_REST(name, parameters, ...)                                                             \
  REPLACE(name, our_##name);                                                                       \
  static int our_##name parameters {                                                               \
    keymoat_rest();                                                                                \
    return NEXT(name)(__VA_ARGS__);                                                                \
  }

AT_REST(setuid, (uid_t user), user)
AT_REST(setreuid, (uid_t real, uid_t effective), real, effective)
AT_REST(setresuid, (uid_t real, uid_t effective, uid_t saved), real, effective, saved)
AT_REST(unshare, (int flags), flags)
AT_REST(setns, (int file, int kind), file, kind)

// Code that was not hardened may be given a protected mapping to change. An allocator may call
// these before libc's can be looked up.

REPLACE(mprotect, our_mprotect);
REPLACE(munmap, our_munmap);

static int our_mprotect(void *start, size_t size, int permissions) {
  return keymoat_is_sealable(start) && keymoat_pages_are_protected(start)
             ? __keymoat_mprotect(start, size, permissions)
             : (int)as_libc(keymoat_system_call(SYS_mprotect, (long)start, (long)size, permissions,
                                                0, 0, 0));
}

static int our_munmap(void *start, size_t size) {
  if (keymoat_is_sealable(start))
    keymoat_forget_sealable(start, size);
  return (int)as_libc(keymoat_system_call(SYS_munmap, (long)start, (long)size, 0, 0, 0, 0));
}

// A child that shares its parent's memory cannot bring in the strings that it is to pass on.

static void expect_child(char *const *arguments, char *const *environment) {
  keymoat_sealer.spawned[0] = arguments;
  keymoat_sealer.spawned[1] = environment;
}

#define SPAWNING(name)                                                                             \
  REPLACE(name, our_##name);                                                                       \
  static int our_##name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions, \
                        const posix_spawnattr_t *attributes, char *const arguments[],              \
                        char *const environment[]) {                                               \
    expect_child(arguments, environment);                                                          \
    const int result = NEXT(name)(child, path, actions, attributes, arguments, environment);       \
    expect_child(NULL, NULL);                                                                      \
    return result;                                                                                 \
  }

#define RUNNING(name, result_type, parameters, ...)                                                \
  REPLACE(name, our_##name);                                                                       \
  static result_type our_##name parameters {                                                       \
    char *const list[] = {(char *)command, NULL};                                                  \
    expect_child(list, environ);                                                                   \
    result_type result = NEXT(name)(__VA_ARGS__);                                                  \
    expect_child(NULL, NULL);                                                                      \
    return result;                                                                                 \
  }

SPAWNING(posix_spawn)
SPAWNING(posix_spawnp)
RUNNING(system, int, (const char *command), command)
RUNNING(popen, FILE *, (const char *command, const char *mode), command, mode)

// These make a process without the handlers of `fork`.

REPLACE(_Fork, our_bare_fork);

struct forking {
  long number, arguments[5], result;
};

static uint32_t fork_closed(void *block) {
  struct forking *wish = block;
  const long *a = wish->arguments;
  keymoat_before_fork();
  wish->result = wish->number ? keymoat_system_call(wish->number, a[0], a[1], a[2], a[3], a[4], 0)
                              : NEXT(_Fork)();
  keymoat_after_fork(wish->result == 0);
  return 0;
}

static pid_t our_bare_fork(void) {
  if (!keymoat_seals())
    return NEXT(_Fork)();
  struct forking wish = {0};
  keymoat_run_closed(fork_closed, &wish, sizeof wish);
  return (pid_t)wish.result;
}

bool keymoat_call_sealed(long number, const long *a, long *result) {
  if (number == SYS_unshare || number == SYS_setns)
    keymoat_rest();
  if (number == SYS_fork || (number == SYS_clone && !(a[0] & CLONE_VM) && !a[1])) {
    struct forking wish = {number, {a[0], a[1], a[2], a[3], a[4]}, 0};
    keymoat_run_closed(fork_closed, &wish, sizeof wish);
    *result = wish.result;
  } else if (number == SYS_rt_sigprocmask) {
    const bool trapped = keymoat_sealer.traps_calls;
    keymoat_sealer.traps_calls = true; // The trap leaves the paging signals out.
    *result = keymoat_system_call(number, a[0], a[1], a[2], a[3], 0, 0);
    keymoat_sealer.traps_calls = trapped;
  } else {
    return false;
  }
  *result = as_libc(*result);
  return true;
}
