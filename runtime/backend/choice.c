// Chooses the back end: keys where there are any, unless KEYMOAT_BACKEND says otherwise.

#include "ways.h"

#include <stdlib.h>
#include <string.h>

struct labels keymoat_labels;

static void start(void) {
  const char *wanted = secure_getenv("KEYMOAT_BACKEND");
  const bool is_forced = wanted && *wanted, counts = is_forced && strcmp(wanted, "count") == 0;
  keymoat_start_holds();
  if (counts)
    keymoat_start_counting();
  keymoat_settings.key = -1;
  keymoat_settings.chose_mprotect =
      counts || !keymoat_closes_pages() || (is_forced && strcmp(wanted, "mprotect") == 0);
  if (keymoat_settings.chose_mprotect)
    return;
  if (is_forced && strcmp(wanted, "pkey") != 0)
    keymoat_refuse("KEYMOAT_BACKEND", " must be pkey, mprotect or count");

  keymoat_settings.key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  keymoat_settings.key_bits = bits_of(keymoat_settings.key);
  if (is_forced && !keymoat_uses_keys())
    keymoat_refuse("KEYMOAT_BACKEND", " is pkey, but no memory protection key is available");
}

LAYER(BACKEND, [ON_START] = start);
