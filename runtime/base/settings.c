// What the runtime finds out once, about the CPU and the user's wishes.

#include "base.h"

#include <cpuid.h>
#include <stdlib.h>

enum { DEFAULT_STACK_KIB = 1024, LEAST_STACK_KIB = 64, MOST_STACK_KIB = 1024 * 1024 };

struct settings keymoat_settings;
HOT_DATA atomic_bool keymoat_enters_slowly;
atomic_bool keymoat_is_filtered;

static size_t choose_stack_size(void) {
  const char *text = secure_getenv("KEYMOAT_STACK_KIB");
  char *end = "";
  const unsigned long kib = text && *text ? strtoul(text, &end, 10) : DEFAULT_STACK_KIB;
  if (*end || kib < LEAST_STACK_KIB || kib > MOST_STACK_KIB)
    keymoat_refuse("KEYMOAT_STACK_KIB", " must be a number from 64 to 1048576");
  return round_up(kib * 1024, PAGE);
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
  keymoat_settings.stack_size = choose_stack_size();
  keymoat_settings.codec = keymoat_codec_of(NULL);
  const char *missing = keymoat_settings.codec ? missing_for_codecs() : NULL;
  if (missing)
    keymoat_refuse("this program masks or encrypts its secrets, and the CPU lacks ", missing);
}
