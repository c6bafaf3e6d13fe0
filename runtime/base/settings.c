// What the runtime finds out once, about the CPU and the user's wishes.

#include "base.h"

#include <cpuid.h>
#include <stdlib.h>

enum { DEFAULT_STACK_KIB = 1024, LEAST_STACK_KIB = 64, MOST_STACK_KIB = 1024 * 1024 };

struct settings keymoat_settings;
HOT_DATA _Atomic(uint8_t) keymoat_enters_slowly;
atomic_bool keymoat_is_filtered, keymoat_locks_future;

size_t keymoat_number_in(const char *variable, size_t unless_set, size_t least, size_t most) {
  const char *text = secure_getenv(variable);
  char *end = "", cause[64];
  const unsigned long number = text && *text ? strtoul(text, &end, 10) : unless_set;
  if (!*end && least <= number && number <= most)
    return number;
  (void)snprintf(cause, sizeof cause, " must be a number from %zu to %zu", least, most);
  keymoat_refuse(variable, cause);
}

static const char *missing_for_codecs(void) {
  unsigned features = 0, unused = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  return !(features & bit_AES)             ? "AES-NI"
         : !__builtin_cpu_supports("avx2") ? "AVX2"
         : !(features & bit_RDRND)         ? "RDRAND"
                                           : NULL;
}

void keymoat_start_settings(void) {
  __builtin_cpu_init();
  keymoat_settings.vectors = __builtin_cpu_supports("avx512vl") ? VECTORS_AVX512
                             : __builtin_cpu_supports("avx")    ? VECTORS_AVX
                                                                : VECTORS_SSE;
  keymoat_settings.stack_size =
      round_up(1024 * keymoat_number_in("KEYMOAT_STACK_KIB", DEFAULT_STACK_KIB, LEAST_STACK_KIB,
                                        MOST_STACK_KIB),
               PAGE);
  keymoat_settings.codec = keymoat_codec_of(NULL);
  const char *missing = keymoat_settings.codec ? missing_for_codecs() : NULL;
  if (missing)
    keymoat_refuse("this program masks or encrypts its secrets, and the CPU lacks ", missing);
}
