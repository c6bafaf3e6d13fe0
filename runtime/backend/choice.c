// Chooses the back end: keys where there are any, unless KEYMOAT_BACKEND says otherwise.

#include "ways.h"

#include <stdlib.h>
#include <string.h>

struct labels keymoat_labels;

static void choose(void) {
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

static void start(void) {
  choose();
  if (!keymoat_seals())
    return;
  const int vault_key = keymoat_new_key(), shelter_key = keymoat_new_key();
  if (keymoat_uses_keys() && shelter_key < 0)
    keymoat_refuse("sealing needs two more protection keys, ", "and the process has used them up");
  keymoat_locate_saved_rights();
  keymoat_start_seals(vault_key, shelter_key);
}

LAYER(BACKEND, [ON_START] = start);
