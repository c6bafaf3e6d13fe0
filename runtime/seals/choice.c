// Whether this process is sealed, and how.

#include "state.h"

#include <cpuid.h>
#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static const char *missing_instruction(void) {
  unsigned features = 0, unused = 0;
  __get_cpuid(1, &unused, &unused, &features, &unused);
  return !(features & bit_AES)      ? "AES-NI"
         : !(features & bit_PCLMUL) ? "PCLMULQDQ"
         : !(features & bit_RDRND)  ? "RDRAND"
                                    : NULL;
}

static void choose(void) {
  enum { WINDOW_KIB = 512, MOST_WINDOW_KIB = 64 << 10, IDLE_MS = 50, MOST_IDLE_MS = 60000 };
  enum { FOR_THE_HANDLER = 3 << 10, KIB = 1 << 10 };
  struct settings *settings = &keymoat_settings;
  settings->is_sealed = keymoat_number_in("KEYMOAT_SEAL", keymoat_asks_for_seals(NULL), 0, 1);
  if (!settings->is_sealed)
    return;
  if (settings->codec)
    keymoat_refuse("KEYMOAT_SEAL", " is not for a masked or encrypted program");
  if (missing_instruction())
    keymoat_refuse("this program seals its secrets, and the CPU lacks ", missing_instruction());
  settings->window_frames = KIB *
                            keymoat_number_in("KEYMOAT_SEAL_WINDOW_KIB", WINDOW_KIB,
                                              LEAST_FRAMES * PAGE / KIB, MOST_WINDOW_KIB) /
                            PAGE;
  settings->idle_milliseconds = keymoat_number_in("KEYMOAT_SEAL_IDLE_MS", IDLE_MS, 1, MOST_IDLE_MS);
  settings->signal_stack_size = round_up(sysconf(_SC_MINSIGSTKSZ) + FOR_THE_HANDLER, PAGE);
  keymoat_enters_slowly = ONLY_FOR_SEALING;
}

static void in_parent(void) { keymoat_after_fork(false); }
static void in_child(void) { keymoat_after_fork(true); }

// Other handlers of `fork` use protected memory, so these must be registered before them.
void keymoat_start_seals(int vault_key, int shelter_key) {
  keymoat_settings.vault_key = vault_key;
  keymoat_settings.vault_bits = bits_of(vault_key);
  keymoat_settings.shelter_key = shelter_key;
  keymoat_settings.shelter_bits = bits_of(shelter_key);
  keymoat_forget_watcher();
  keymoat_make_vault();
  keymoat_start_window();
  if ((errno = pthread_atfork(keymoat_before_fork, in_parent, in_child)))
    keymoat_die("cannot watch for forks");
}

LAYER(SEALS, [ON_START] = choose);
