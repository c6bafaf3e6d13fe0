// An `mprotect` that is left out if a signal handler has run since its caller read the spans. A
// handler that comes between the test and the system call sends the thread back to the test.

#include "base/function.inc"

#include <sys/syscall.h>

  .globl keymoat_interruptions, keymoat_window_start, keymoat_window_end
  .hidden keymoat_interruptions, keymoat_window_start, keymoat_window_end

  .bss
  .p2align 3
keymoat_interruptions:
  .zero 8

  .text
  .hidden keymoat_protect_unless_interrupted
function keymoat_protect_unless_interrupted
  mov $SYS_mprotect, %eax
keymoat_window_start:
  cmp %rcx, keymoat_interruptions(%rip)
  jne 1f
  syscall
keymoat_window_end:
  ret
1:
  xor %eax, %eax
  ret
end keymoat_protect_unless_interrupted

  .section .note.GNU-stack, "", @progbits
