// Installs a seccomp filter that kills the process.
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "misuse.h"

static inline void filter(const int *calls, int count, unsigned listed, unsigned others) {
  struct sock_filter code[64] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  for (int i = 0; i < count; i++)
    code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, calls[i], count - i, 0);
  code[count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, others);
  code[count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, listed);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){count + 3, code}) == 0);
}
