// Protection keys.

#include "backend.h"

#include <cpuid.h>

int keymoat_new_key(void) { return keymoat_uses_keys() ? pkey_alloc(0, PKEY_DISABLE_ACCESS) : -1; }

int keymoat_protect_with(int key, void *start, size_t size, int permissions) {
  return pkey_mprotect(start, size, permissions, key);
}

int keymoat_protect_secrets(int key, void *start, size_t size, int permissions) {
  if (!keymoat_seals())
    return keymoat_protect_with(key, start, size, permissions);
  keymoat_set_sealable(start, size, permissions, key, -1);
  return 0;
}

void keymoat_locate_saved_rights(void) {
  enum { XSAVE_LEAF = 0xd, PKRU_COMPONENT = 9 };
  unsigned size = 0, unused = 0;
  __get_cpuid_count(XSAVE_LEAF, PKRU_COMPONENT, &size, &keymoat_settings.pkru_offset, &unused,
                    &unused);
}

enum { PKRU_BIT = 1 << 9 };

uint32_t keymoat_saved_rights(const ucontext_t *context) {
  const struct _xstate *state = (struct _xstate *)context->uc_mcontext.fpregs;
  return keymoat_uses_keys() && state->xstate_hdr.xstate_bv & PKRU_BIT
             ? *(uint32_t *)((char *)state + keymoat_settings.pkru_offset)
             : 0;
}

// The kernel takes PKRU from the frame when the handler returns.
void keymoat_change_saved_rights(ucontext_t *context, uint32_t kept, uint32_t added) {
  struct _xstate *state = (struct _xstate *)context->uc_mcontext.fpregs;
  *(uint32_t *)((char *)state + keymoat_settings.pkru_offset) =
      (keymoat_saved_rights(context) & kept) | added;
  state->xstate_hdr.xstate_bv |= PKRU_BIT;
}
