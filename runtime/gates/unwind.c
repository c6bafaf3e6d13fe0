// Cancellation, `pthread_exit` and exceptions unwind the stack. The frames of a gate are closed to
// an unwinder outside, and one inside holds secrets. So each gate catches what reaches it, changes
// sides as it would on a return, and lets the unwinding go on from there.

#include "gates.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <unwind.h>

extern __attribute__((visibility("hidden"))) const struct landing {
  uintptr_t call_site, pad;
} keymoat_landings[];

// Whoever unwinds has loaded the unwinder, and other programs need not.
static void *unwinder(const char *name) {
  void *library = dlopen(LIBGCC_S_SO, RTLD_LAZY | RTLD_NOLOAD);
  void *function = library ? dlsym(library, name) : NULL;
  if (!function) {
    errno = ENOTSUP;
    keymoat_die("only " LIBGCC_S_SO " can unwind through a gate");
  }
  return function;
}

#define UNWINDER(name) ((__typeof__(&(name)))unwinder(#name))

_Unwind_Reason_Code keymoat_personality(int version, _Unwind_Action actions, uint64_t kind,
                                        struct _Unwind_Exception *exception,
                                        struct _Unwind_Context *frame) {
  (void)version, (void)kind;
  const uintptr_t at = UNWINDER(_Unwind_GetIP)(frame);
  const struct landing *landing = keymoat_landings;
  while (landing->call_site && landing->call_site != at)
    landing++;
  if (!landing->call_site)
    return _URC_CONTINUE_UNWIND;
  if (actions & _UA_SEARCH_PHASE)
    return _URC_HANDLER_FOUND;
  UNWINDER(_Unwind_SetGR)(frame, __builtin_eh_return_data_regno(0), (uintptr_t)exception);
  UNWINDER(_Unwind_SetIP)(frame, landing->pad);
  return _URC_INSTALL_CONTEXT;
}

_Noreturn void keymoat_unwind_on(struct _Unwind_Exception *exception) {
  if (keymoat_in_gate())
    keymoat_make_current(keymoat_thread.stacks);
  else
    keymoat_let_close();
  UNWINDER(_Unwind_Resume_or_Rethrow)(exception);
  errno = ECANCELED;
  keymoat_die("an exception went through a gate, and nothing caught it");
}
