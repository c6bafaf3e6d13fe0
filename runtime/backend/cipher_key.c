// The key of an encrypted process. It is in no memory: the kernel keeps its halves as the offsets
// of two empty files, and `lseek` returns each in a register.

#include "ways.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// Out of the way of the numbers that the program expects to get.
static int move_up(int descriptor) {
  enum { HIGHEST = 1024, ROOM = 8 };
  struct rlimit limit = {0};
  getrlimit(RLIMIT_NOFILE, &limit);
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC,
                          (limit.rlim_cur < HIGHEST ? limit.rlim_cur : HIGHEST) - ROOM);
  return moved < 0 ? fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : moved;
}

// The kernel's random bytes pass through memory, and the CPU's might be faulty.
static bool set_random_offset(int descriptor) {
  uint64_t salt = 0;
  long failure = SYS_lseek;
  if (getrandom(&salt, sizeof salt, 0) != sizeof salt)
    return false;
  __asm__ volatile("1: rdrand %%rsi; jnc 1b; xor %[salt], %%rsi; shr %%rsi; syscall;"
                   "xor %%esi, %%esi; shr $63, %%rax"
                   : "+a"(failure)
                   : "D"(descriptor), "d"(SEEK_SET), [salt] "m"(salt)
                   : "rcx", "rsi", "r11");
  explicit_bzero(&salt, sizeof salt);
  return !failure;
}

void keymoat_make_cipher_key(atomic_int descriptors[2]) {
  const uint64_t mask = keymoat_set_mask(UINT64_MAX);
  for (int half = 0; half < 2; half++) {
    const int file = memfd_create("keymoat", MFD_CLOEXEC);
    if (file < 0 || (descriptors[half] = move_up(file)) < 0 ||
        !set_random_offset(descriptors[half]))
      keymoat_refuse("cannot make a key to encrypt memory with: ", strerrordesc_np(errno));
    close(file);
  }
  keymoat_set_mask(mask);
}

bool keymoat_move_cipher_key(atomic_int *descriptor) {
  const int moved = move_up(*descriptor);
  if (moved >= 0)
    *descriptor = moved;
  return moved >= 0;
}

// A fault in coded code kills the process at once, with the key in its registers. The kernel writes
// no core file under a limit of 1, not even to a pipe.
void keymoat_forbid_core_files(void) {
  struct rlimit limit;
  if (keymoat_settings.codec == CODEC_ENCRYPT && getrlimit(RLIMIT_CORE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max > 0;
    keymoat_system_call(SYS_prlimit64, 0, RLIMIT_CORE, (long)&limit, 0, 0, 0);
  }
}
