// A read or a write may be of more sealable pages than could be locked. It is then made in parts,
// each of which is trapped in its turn. This runs in place of a system call, on the caller's stack.

#include "signals.h"

#include <sys/poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

KEEPS_VECTORS const struct transfer_form *keymoat_transfer_form(long number) {
  static const struct transfer_form all[] = {
      {SYS_read, 1, .takes_what_is_there = true},
      {SYS_readv, 1, .is_vector = true, .takes_what_is_there = true},
      {SYS_recvfrom, 1, .takes_what_is_there = true},
      {SYS_write, .buffer = 1},
      {SYS_writev, 1, .is_vector = true},
      {SYS_sendto, .buffer = 1},
      {SYS_pread64, 1, .has_offset = true},
      {SYS_pwrite64, 1, .has_offset = true},
      {SYS_preadv, 1, .is_vector = true, .has_offset = true},
      {SYS_pwritev, 1, .is_vector = true, .has_offset = true},
      {SYS_getrandom, .buffer = 0}};
  for (size_t i = 0; i < sizeof all / sizeof *all; i++)
    if (all[i].number == number)
      return &all[i];
  return NULL;
}

KEEPS_VECTORS static bool may_go_on(const struct transfer_form *form, const long *a) {
  const long flags = form->number == SYS_recvfrom ? a[3] : 0;
  if (!form->takes_what_is_there || flags & (MSG_PEEK | MSG_WAITALL))
    return !(flags & MSG_PEEK);
  // The kernel lets this one past the trap, so its argument must not be on a sealable stack.
  static _Thread_local __attribute__((tls_model("initial-exec"))) struct pollfd file;
  file = (struct pollfd){(int)a[0], POLLIN, 0};
  return OWN_CALL(SYS_poll, &file, 1, 0) == 1;
}

// NOLINTBEGIN(performance-no-int-to-ptr): the arguments come as integers.

KEEPS_VECTORS static long transfer_part(const struct transfer_form *form, const long *a,
                                        struct iovec part, long done) {
  const long start = form->is_vector ? (long)&part : (long)part.iov_base;
  const long count = form->is_vector ? 1 : (long)part.iov_len;
  return form->buffer ? keymoat_system_call(form->number, a[0], start, count,
                                            a[3] + (form->has_offset ? done : 0), a[4], a[5])
                      : keymoat_system_call(form->number, start, count, a[2], 0, 0, 0);
}

KEEPS_VECTORS long keymoat_transfer_in_parts(long number, const long *a) {
  const struct transfer_form *form = keymoat_transfer_form(number);
  const struct iovec only = {(void *)a[form->buffer], a[form->buffer + 1]};
  const struct iovec *each = form->is_vector ? only.iov_base : &only;
  long done = 0;
  for (const struct iovec *end = each + (form->is_vector ? only.iov_len : 1); each < end; each++)
    for (size_t at = 0; at < each->iov_len; at += LONGEST_TRANSFER) {
      const size_t left = each->iov_len - at;
      const struct iovec part = {(char *)each->iov_base + at,
                                 left < LONGEST_TRANSFER ? left : LONGEST_TRANSFER};
      const long result = !done || may_go_on(form, a) ? transfer_part(form, a, part, done) : 0;
      if (result != (long)part.iov_len)
        return result < 0 && done ? done : done + result;
      done += result;
    }
  return done;
}

// NOLINTEND(performance-no-int-to-ptr)
