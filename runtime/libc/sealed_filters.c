// No filter's author has foreseen the system calls that bring a sealed page in. So a sealed process
// puts a preface before each filter. It allows those calls, but only from the runtime's own few
// instructions, and with the arguments that the runtime gives.

#include "libc.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// The low half of one argument, under `mask`, must be `value`.
static const struct permit {
  uint32_t number, argument, mask, value;
} permits[] = {
    {.number = SYS_rt_sigreturn},
    {.number = SYS_rt_sigprocmask},
    {.number = SYS_sigaltstack},
    {SYS_mmap, 2, PROT_EXEC, 0},
    {SYS_mprotect, 2, PROT_EXEC, 0},
    {SYS_pkey_mprotect, 2, PROT_EXEC, 0},
    {.number = SYS_mremap},
    {.number = SYS_munmap},
    {SYS_madvise, 2, UINT32_MAX, MADV_DONTDUMP},
    {SYS_madvise, 2, UINT32_MAX, MADV_DONTFORK},
    {.number = SYS_mlock2},
    {.number = SYS_munlock},
    {.number = SYS_memfd_secret},
    {SYS_ftruncate, 1, PAGE - 1, 0},
    {.number = SYS_close},
    {.number = SYS_getrandom},
    {SYS_futex, 1, 0x7e, 0}, // Waiting and waking.
    {.number = SYS_sched_yield},
    {SYS_poll, 2, UINT32_MAX, 0},
    {.number = SYS_getpid},
    {.number = SYS_getppid},
    {SYS_kill, 1, UINT32_MAX, 0},
    {SYS_tgkill, 2, UINT32_MAX, 0},
    {SYS_clone, 0, UINT32_MAX, BARE_THREAD},
    {SYS_prctl, 0, UINT32_MAX, PR_SET_SYSCALL_USER_DISPATCH},
    {SYS_write, 0, UINT32_MAX, STDERR_FILENO},
    {.number = SYS_exit},
    {.number = SYS_exit_group},
};

enum { PERMITS = sizeof permits / sizeof *permits, TEST_LENGTH = 3 };
enum { PERMIT_LENGTH = 2 * TEST_LENGTH + 1 };
enum { PREFACE_LENGTH = 3 * TEST_LENGTH + PERMITS * PERMIT_LENGTH + 1 };
static_assert(PREFACE_LENGTH <= UINT8_MAX, "a test can jump to the end");

#define FIELD(name) offsetof(struct seccomp_data, name)

// Goes on if the word at `offset`, under `mask`, is `value`. Or else it goes to `otherwise`.
static struct sock_filter *test(struct sock_filter *at, uint32_t offset, uint32_t mask,
                                uint32_t value, const struct sock_filter *otherwise) {
  at[0] = (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset);
  at[1] = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, mask);
  at[2] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0,
                                       otherwise - (at + TEST_LENGTH));
  return at + TEST_LENGTH;
}

static void write_preface(struct sock_filter *at) {
  const struct sock_filter *last = at + PREFACE_LENGTH - 1;
  const uintptr_t own = (uintptr_t)keymoat_own_calls;
  at = test(at, FIELD(instruction_pointer), -OWN_CALLS_SIZE, (uint32_t)own, last);
  at = test(at, FIELD(instruction_pointer) + sizeof(uint32_t), UINT32_MAX, own >> 32, last);
  at = test(at, FIELD(arch), UINT32_MAX, AUDIT_ARCH_X86_64, last);
  for (const struct permit *each = permits; each < permits + PERMITS; each++) {
    const struct sock_filter *next = at + PERMIT_LENGTH;
    at = test(at, FIELD(nr), UINT32_MAX, each->number, next);
    at = test(at, FIELD(args) + each->argument * sizeof(uint64_t), each->mask, each->value, next);
    *at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
  }
  *at = (struct sock_filter)BPF_STMT(BPF_LD | BPF_IMM, 0); // As a filter expects to start.
}

long keymoat_add_sealed_filter(long number, const long *a) {
  const struct sock_fprog *given = (const void *)a[2]; // NOLINT(performance-no-int-to-ptr)
  if (!given->len || given->len > BPF_MAXINSNS)
    return -EINVAL;
  if (given->len + PREFACE_LENGTH > BPF_MAXINSNS)
    keymoat_refuse("this seccomp filter is too long for a sealed process", "");
  static struct sock_filter whole[BPF_MAXINSNS] LARGE;
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  const struct sock_fprog program = {PREFACE_LENGTH + given->len, whole};
  pthread_mutex_lock(&mutex);
  write_preface(whole);
  memcpy(whole + PREFACE_LENGTH, given->filter, given->len * sizeof *whole);
  keymoat_rest(); // The next watcher is under the filter too.
  const long result = keymoat_system_call(number, a[0], a[1], (long)&program, a[3], a[4], 0);
  pthread_mutex_unlock(&mutex);
  return result;
}
