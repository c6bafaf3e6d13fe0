// Usage: idle_registers KEY_FILE. One bit of the key decides whether a zero is loaded into a vector
// register that is zero already, and so whether the CPU counts those registers as in use.

#include <fcntl.h>
#include <stdint.h>
#include <unistd.h>

#ifndef LOADED
#define LOADED 0
#endif

enum { MXCSR = 24 / 4, SSE = 2 };

static _Alignas(64) const uint32_t empty[1024] = {[MXCSR] = 0x1f80};

int main(int count, char **arguments) {
  static uint8_t key;
  static uint32_t loaded = LOADED;
  if (count != 2 || read(open(arguments[1], O_RDONLY), &key, 1) != 1)
    return 1;
  __asm__ volatile("xrstor %[empty]\n"
                   "testb $1, %[key]\n"
                   "jz 1f\n"
                   "movd %[loaded], %%xmm7\n"
                   "1: andb $0, %[key]"
                   : [key] "+m"(key)
                   : [empty] "m"(empty), [loaded] "m"(loaded), "a"(SSE), "d"(0)
                   : "cc", "xmm7");
  _exit(0);
}
