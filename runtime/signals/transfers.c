// A read or a write may be of more sealable pages than could be locked. It is then made in parts,
// each of which is trapped in its turn. And the kernel cannot give a secret page to a device, as it
// does for O_DIRECT or for some remote files. The parts are then copied.
//
// This runs in place of a system call, on the caller's stack.

#include "signals.h"

#include <sys/poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

KEEPS_VECTORS const struct transfer_form *keymoat_transfer_form(long number) {
  static const struct transfer_form all[] = {
      {SYS_read, 1, true, .takes_what_is_there = true},
      {SYS_readv, 1, true, .is_vector = true, .takes_what_is_there = true},
      {SYS_recvfrom, 1, true, .takes_what_is_there = true},
      {SYS_write, .buffer = 1},
      {SYS_writev, 1, .is_vector = true},
      {SYS_sendto, .buffer = 1},
      {SYS_pread64, 1, true, .has_offset = true},
      {SYS_pwrite64, 1, .has_offset = true},
      {SYS_preadv, 1, true, .is_vector = true, .has_offset = true},
      {SYS_pwritev, 1, .is_vector = true, .has_offset = true},
      {SYS_getrandom, 0, .fills = true}};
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

// The copy is protected as in a process that is not sealed, and no handler runs while it lasts.
KEEPS_VECTORS static long transfer_copy(const struct transfer_form *form, const long *a,
                                        struct iovec part, long done) {
  static _Thread_local __attribute__((tls_model("initial-exec"))) uint64_t mask;
  const size_t offset = (uintptr_t)part.iov_base % PAGE;
  const size_t size = offset + part.iov_len;
  char *room = (char *)OWN_CALL(SYS_mmap, NULL, size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  if ((long)room < 0)
    return (long)room;
  mask = ~paging_signals();
  OWN_CALL(SYS_rt_sigprocmask, SIG_BLOCK, &mask, &mask, sizeof mask);
  OWN_CALL(SYS_madvise, room, size, MADV_DONTDUMP);
  OWN_CALL(SYS_mlock2, room, size, 0);
  if (keymoat_settings.key_bits)
    OWN_CALL(SYS_pkey_mprotect, room, size, READ_WRITE, keymoat_key_of_sealable(part.iov_base));
  copy_bytes(room + offset, part.iov_base, form->fills ? 0 : part.iov_len);
  const long result = transfer_part(form, a, (struct iovec){room + offset, part.iov_len}, done);
  copy_bytes(part.iov_base, room + offset, form->fills && result > 0 ? result : 0);
  wipe_bytes(room, size);
  OWN_CALL(SYS_munmap, room, size);
  OWN_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
  return result;
}

KEEPS_VECTORS long keymoat_transfer_in_parts(long number, const long *a) {
  const struct transfer_form *form = keymoat_transfer_form(number & ~BY_A_COPY);
  const struct iovec only = {(void *)a[form->buffer], a[form->buffer + 1]};
  const struct iovec *each = form->is_vector ? only.iov_base : &only;
  long done = 0;
  for (const struct iovec *end = each + (form->is_vector ? only.iov_len : 1); each < end; each++)
    for (size_t at = 0; at < each->iov_len; at += LONGEST_TRANSFER) {
      const size_t left = each->iov_len - at;
      const struct iovec part = {(char *)each->iov_base + at,
                                 left < LONGEST_TRANSFER ? left : LONGEST_TRANSFER};
      if (done && !may_go_on(form, a))
        return done;
      const bool copies = number & BY_A_COPY && keymoat_is_sealable(part.iov_base);
      const long result = (copies ? transfer_copy : transfer_part)(form, a, part, done);
      if (result != (long)part.iov_len)
        return result < 0 && done ? done : done + result;
      done += result;
    }
  return done;
}

// NOLINTEND(performance-no-int-to-ptr)
