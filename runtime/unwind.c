// Cancellation, `pthread_exit` and exceptions unwind the stack. The frames of a gate are closed to
// an unwinder outside, and one inside holds secrets. So each gate catches what reaches it, changes
// sides as it would on a return, and lets the unwinding go on from there.

#include "runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <unwind.h>

#pragma GCC visibility push(hidden)
extern const char keymoat_enter_call_site[], keymoat_enter_landing_pad[];
extern const char keymoat_leave_call_site[], keymoat_leave_landing_pad[];
#pragma GCC visibility pop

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
  const bool is_entry = at == (uintptr_t)keymoat_enter_call_site;
  if (!is_entry && at != (uintptr_t)keymoat_leave_call_site)
    return _URC_CONTINUE_UNWIND;
  if (actions & _UA_SEARCH_PHASE)
    return _URC_HANDLER_FOUND;
  UNWINDER(_Unwind_SetGR)(frame, __builtin_eh_return_data_regno(0), (uintptr_t)exception);
  UNWINDER(_Unwind_SetIP)(frame, (uintptr_t)(is_entry ? keymoat_enter_landing_pad : keymoat_leave_landing_pad));
  return _URC_INSTALL_CONTEXT;
}

_Noreturn void keymoat_unwind_on(struct _Unwind_Exception *exception) {
  UNWINDER(_Unwind_Resume_or_Rethrow)(exception);
  errno = ECANCELED;
  keymoat_die("an exception went through a gate, and nothing caught it");
}
