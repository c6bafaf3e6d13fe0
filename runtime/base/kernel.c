// The system calls that the runtime makes past libc.

#include "base.h"

#include <sys/syscall.h>

long keymoat_system_call(long number, long first, long second, long third, long fourth, long fifth,
                         long sixth) {
  register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = fifth, r9 __asm__("r9") = sixth;
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                   : "rcx", "r11", "memory");
  return number;
}

uint64_t keymoat_set_mask(uint64_t mask) {
  uint64_t old = 0;
  mask &= keymoat_settings.is_sealed ? ~paging_signals() : UINT64_MAX;
  keymoat_system_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, (long)&old, sizeof mask, 0, 0);
  return old;
}

void keymoat_make_writable(void *table) {
  if (mprotect(table, PAGE, READ_WRITE))
    keymoat_die("cannot change a table of the runtime's");
}

void keymoat_make_read_only(void *table) {
  if (mprotect(table, PAGE, PROT_READ))
    keymoat_die("cannot make a table of the runtime's read-only");
}
