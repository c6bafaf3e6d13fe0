// A core file has no protected page, but it has the registers of every thread. So before the
// process dies, the crashing thread blanks its own, and makes all others leave their gates.

#include "signals.h"

#include <pthread.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { PATIENCE_MILLISECONDS = 2000 };

static _Atomic(pthread_t) crashing;

static void nap(void) {
  const struct timespec millisecond = {.tv_nsec = 1000000};
  keymoat_system_call(SYS_nanosleep, (long)&millisecond, 0, 0, 0, 0, 0);
}

static uint32_t wait_for_the_end(void *unused) {
  (void)unused;
  if (keymoat_thread.entry)
    *keymoat_thread.entry = 0;
  for (;;)
    nap();
}

void keymoat_yield_to_crash(void) {
  if (!crashing || crashing == pthread_self())
    return;
  keymoat_set_mask(UINT64_MAX);
  char nothing = 0;
  keymoat_run_closed(wait_for_the_end, &nothing, sizeof nothing);
}

// `pthread_kill` refuses glibc's own signals, which are the ones that no program blocks.
static bool interrupt(pthread_t thread) {
  enum { CLOCK_KIND_BITS = 3 };
  clockid_t clock = 0;
  return pthread_getcpuclockid(thread, &clock) == 0 &&
         tgkill(getpid(), ~clock >> CLOCK_KIND_BITS, SIGNAL_SET_ID) == 0;
}

static size_t for_other_threads(bool (*action)(pthread_t)) {
  size_t count = 0;
  for (size_t i = 0; i < keymoat_thread_limit; i++) {
    const pthread_t thread = keymoat_threads[i];
    count += thread && thread != pthread_self() && (!action || action(thread));
  }
  return count;
}

static void stop_other_threads(void) {
  // The child of a `vfork` sees its parent's threads, and must leave them as they are.
  if (!for_other_threads(interrupt)) {
    crashing = 0;
    return;
  }
  for (int waited = 0; for_other_threads(NULL); waited++) {
    if (waited == PATIENCE_MILLISECONDS) {
      keymoat_say("a thread may still be in a gate, so there is no core file", NULL);
      prctl(PR_SET_DUMPABLE, 0);
      return;
    }
    nap();
  }
}

static void blank_registers(ucontext_t *context) {
  enum { HEADER_END = 576 };
  for (int i = 0; i < REG_RSP; i++)
    context->uc_mcontext.gregs[i] = 0;
  struct _libc_fpstate *vectors = context->uc_mcontext.fpregs;
  memset(vectors->_st, 0, sizeof vectors->_st);
  memset(vectors->_xmm, 0, sizeof vectors->_xmm);
  const size_t size = keymoat_vector_area_size(context);
  if (size > HEADER_END)
    memset((char *)vectors + HEADER_END, 0, size - HEADER_END - FP_XSTATE_MAGIC2_SIZE);
}

// The signal is blocked until the handler returns. Then it kills, at the place that was
// interrupted.
void keymoat_crash(const struct signal *signal, bool interrupted_gate) {
  if (interrupted_gate)
    blank_registers(signal->context);
  pthread_t none = 0;
  atomic_compare_exchange_strong(&crashing, &none, pthread_self());
  keymoat_yield_to_crash();
  stop_other_threads();
  keymoat_restore_default(signal->number);
  signal->context->uc_sigmask.__val[0] = ~signal_bit(signal->number);
  if (keymoat_seals()) { // It has left some signals unblocked, and would trap the return.
    static const uint64_t all = UINT64_MAX;
    keymoat_sealer.traps_calls = false;
    OWN_CALL(SYS_rt_sigprocmask, SIG_BLOCK, &all, NULL, sizeof all);
  }
  tgkill(getpid(), gettid(), signal->number);
  if (keymoat_seals())
    keymoat_return_from_signal(signal->context);
}
