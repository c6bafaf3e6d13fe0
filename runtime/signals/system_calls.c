// The kernel does not fault on a sealed page, but fails. So a system call that may be given one is
// trapped, its pages are pinned, and it is made again where it is let through.

#include "signals.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

// NOLINTBEGIN(performance-no-int-to-ptr): the arguments come as integers.

enum { ARGUMENTS = 6 };

static void pin(const void *start, size_t size) {
  if (size && keymoat_is_sealable(start))
    keymoat_pin(start, size < INT_MAX ? size : INT_MAX, keymoat_held);
}

static struct iovec part_of(const struct iovec *vector, size_t number) {
  struct iovec part;
  keymoat_peek(&part, vector + number, sizeof part);
  return part;
}

static void pin_vector(const struct iovec *vector, size_t count) {
  pin(vector, count <= IOV_MAX ? count * sizeof *vector : 0);
  for (size_t i = 0; vector && count <= IOV_MAX && i < count; i++) {
    const struct iovec part = part_of(vector, i);
    pin(part.iov_base, part.iov_len);
  }
}

static void pin_message(const struct msghdr *address) {
  struct msghdr message = {0};
  pin(address, sizeof(struct mmsghdr));
  keymoat_peek(&message, address, address ? sizeof message : 0);
  pin(message.msg_name, message.msg_namelen);
  pin(message.msg_control, message.msg_controllen);
  pin_vector(message.msg_iov, message.msg_iovlen);
}

static void pin_string(const char *text) {
  for (char byte = 1; byte && keymoat_is_sealable(text); text++) {
    pin(text, 1);
    keymoat_peek(&byte, text, 1);
  }
}

static void pin_strings(char *const *list) {
  for (char *text = ""; list && text; list++) {
    pin((const void *)list, sizeof *list);
    keymoat_peek((void *)&text, (const void *)list, sizeof *list);
    pin_string(text);
  }
}

// Any argument may lead to a struct or a path, or to a buffer whose size comes next.
static void pin_any(const long *arguments) {
  for (int i = 0; i < ARGUMENTS; i++) {
    const size_t next = i + 1 < ARGUMENTS ? arguments[i + 1] : 0;
    pin((void *)arguments[i], next > PAGE && next <= LONGEST_TRANSFER ? next : PAGE);
  }
}

static void pin_arguments(long number, const long *a) {
  switch (number) {
  case SYS_read:
  case SYS_write:
  case SYS_pread64:
  case SYS_pwrite64:
  case SYS_getdents64:
    return pin((void *)a[1], a[2]);
  case SYS_futex:
    pin((void *)a[0], sizeof(int));
    pin((void *)a[3], sizeof(struct timespec));
    return pin((void *)a[4], sizeof(int));
  case SYS_poll:
  case SYS_ppoll:
    pin((void *)a[0], (unsigned)a[1] * sizeof(struct pollfd));
    break;
  case SYS_epoll_wait:
  case SYS_epoll_pwait:
  case SYS_epoll_pwait2:
    pin((void *)a[1], (unsigned)a[2] * sizeof(struct epoll_event));
    break;
  case SYS_pselect6:
    pin(a[5] ? part_of((void *)a[5], 0).iov_base : NULL, sizeof(uint64_t));
    break;
  case SYS_process_vm_readv:
  case SYS_process_vm_writev:
    pin_vector((void *)a[3], a[4]);
    __attribute__((fallthrough));
  case SYS_readv:
  case SYS_writev:
  case SYS_preadv:
  case SYS_pwritev:
  case SYS_preadv2:
  case SYS_pwritev2:
  case SYS_vmsplice:
    return pin_vector((void *)a[1], a[2]);
  case SYS_sendmsg:
  case SYS_recvmsg:
    return pin_message((void *)a[1]);
  case SYS_sendmmsg:
  case SYS_recvmmsg:
    for (unsigned i = 0; i < (unsigned)a[2] && i < IOV_MAX; i++)
      pin_message(&((struct mmsghdr *)a[1])[i].msg_hdr);
    break;
  case SYS_execve:
  case SYS_execveat:
    pin_strings((char **)a[1 + (number == SYS_execveat)]);
    pin_strings((char **)a[2 + (number == SYS_execveat)]);
    break;
  case SYS_mmap:
  case SYS_mprotect:
  case SYS_pkey_mprotect:
  case SYS_munmap:
  case SYS_mremap:
  case SYS_madvise:
  case SYS_mlock2:
    return;
  default:
    break;
  }
  pin_any(a);
}

// Of a read or a write: how much is sealable, and whether the thread may use all of that.
struct survey {
  size_t bytes;
  bool is_allowed;
};

static struct survey survey_of(const ucontext_t *context, const long *a) {
  const struct transfer_form *form = keymoat_transfer_form(context->uc_mcontext.gregs[REG_RAX]);
  struct survey found = {0, true};
  if (!form || !a[form->buffer])
    return found;
  const struct iovec only = {(void *)a[form->buffer], a[form->buffer + 1]};
  const size_t count = !form->is_vector ? 1 : only.iov_len <= IOV_MAX ? only.iov_len : 0;
  for (size_t i = 0; i < count; i++) {
    const struct iovec part = form->is_vector ? part_of(only.iov_base, i) : only;
    if (!keymoat_is_sealable(part.iov_base))
      continue;
    found.bytes += part.iov_len;
    found.is_allowed =
        found.is_allowed && found.bytes <= LONGEST_TRANSFER &&
        keymoat_allows(part.iov_base, part.iov_len, form->fills ? PROT_WRITE : PROT_READ,
                       keymoat_held, keymoat_saved_rights(context));
  }
  return found;
}

// The thread gets this mask when the handler returns. False if the kernel is to refuse the call.
static bool change_mask(ucontext_t *context, const long *a) {
  const int how = (int)a[0];
  if (a[3] != sizeof(uint64_t) || (a[1] && (how < SIG_BLOCK || how > SIG_SETMASK)))
    return false;
  const uint64_t old = context->uc_sigmask.__val[0];
  uint64_t set = 0;
  keymoat_peek(&set, (void *)a[1], a[1] ? sizeof set : 0);
  keymoat_poke((void *)a[2], &old, a[2] ? sizeof old : 0);
  set = !a[1] || how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set;
  context->uc_sigmask.__val[0] = set & ~paging_signals();
  return true;
}

// NOLINTEND(performance-no-int-to-ptr)

static char *lane_to(void *end) {
  for (int lane = 0; lane < LANES; lane++) {
    char *found = NULL;
    if (atomic_compare_exchange_strong(&keymoat_lane_ends[lane], &found, end) || found == end)
      return keymoat_lanes + lane * LANE_SIZE;
  }
  STOP_SEALED("more than 16 places in a sealed process make threads or processes");
}

// The child of `posix_spawn` reads its parent's stack, and cannot bring a page in.
static void pin_for_child(const char *stack) {
  pin(stack, 2 * PAGE);
  pin_strings(keymoat_sealer.spawned[0]);
  pin_strings(keymoat_sealer.spawned[1]);
}

static char *prepare(ucontext_t *context, const long *arguments) {
  greg_t *registers = context->uc_mcontext.gregs;
  const long number = registers[REG_RAX];
  char *next = pointer_in(context, REG_RIP), *stack = pointer_in(context, REG_RSP);
  if (number == SYS_rt_sigprocmask && change_mask(context, arguments)) {
    registers[REG_RAX] = 0;
    return next;
  }
  const struct survey survey = survey_of(context, arguments);
  if (survey.bytes > LONGEST_TRANSFER ||
      (number == SYS_futex && !(arguments[1] & FUTEX_PRIVATE_FLAG) &&
       keymoat_is_sealable(pointer_in(context, REG_RDI)))) {
    registers[REG_RCX] = (greg_t)next;
    return keymoat_stand_in_entry;
  }
  if (number == SYS_rt_sigreturn)
    pin(stack - sizeof(void *), keymoat_settings.signal_stack_size);
  else
    pin_arguments(number, arguments);
  if (number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork) {
    pin_for_child(stack);
    return lane_to(next);
  }
  keymoat_sealer.return_address = next;
  keymoat_sealer.retry = survey.bytes && survey.is_allowed ? keymoat_stand_in_entry : NULL;
  keymoat_sealer.number = number | BY_A_COPY;
  return keymoat_passage;
}

void keymoat_pass_system_call(ucontext_t *context) {
  greg_t *registers = context->uc_mcontext.gregs;
  const long arguments[ARGUMENTS] = {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX],
                                     registers[REG_R10], registers[REG_R8],  registers[REG_R9]};
  keymoat_sealer.has_pins = false;
  keymoat_lock_window();
  keymoat_seal_if_unwatched();
  registers[REG_RIP] = (greg_t)prepare(context, arguments);
  keymoat_unlock_window();
}

KEEPS_VECTORS long keymoat_stand_in(long number, const long *arguments) {
  return number == SYS_futex ? keymoat_use_shared_futex(arguments)
                             : keymoat_transfer_in_parts(number, arguments);
}
