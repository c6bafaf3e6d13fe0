// What a gate of a sealed process does besides. Its system calls are trapped, and the registers
// that a fault has saved are wiped. Among threads, those must also be closed to other threads. But
// older kernels cannot start a handler on a closed stack, so the thread has a keyed one for its
// gates.

#include "gates.h"

#include <errno.h>
#include <string.h>
#include <sys/single_threaded.h>

static void take_shelter(struct sealer *own) {
  if (!own->keyed_stack)
    own->keyed_stack = keymoat_new_signal_stack(NULL, keymoat_settings.shelter_key);
  own->is_sheltered = true;
  keymoat_change_rights(~keymoat_settings.shelter_bits, 0);
  keymoat_use_signal_stack(own->keyed_stack);
}

HOT void keymoat_begin_sealed_gate(void) {
  struct sealer *own = &keymoat_sealer;
  if (!own->open_stack) // A coroutine may have moved to a new thread.
    keymoat_attach_thread();
  if (!keymoat_is_busy)
    keymoat_is_busy = true;
  if (!__libc_single_threaded && keymoat_settings.shelter_bits && !own->is_sheltered)
    take_shelter(own);
  own->traps_calls = true;
}

RARE static void wipe_registers(struct sealer *own) {
  own->has_left_registers = false;
  explicit_bzero(own->open_stack, keymoat_settings.signal_stack_size);
  if (own->is_sheltered)
    explicit_bzero(own->keyed_stack, keymoat_settings.signal_stack_size);
}

HOT void keymoat_end_sealed_gate(void) {
  struct sealer *own = &keymoat_sealer;
  own->traps_calls = own->always_traps_calls;
  atomic_store_explicit(&own->has_pins, false, memory_order_relaxed);
  if (own->has_left_registers)
    wipe_registers(own);
  if (own->is_sheltered) {
    keymoat_use_signal_stack(own->open_stack);
    own->is_sheltered = false;
    keymoat_change_rights(UINT32_MAX, keymoat_settings.shelter_bits);
  }
  if (keymoat_window_is_unwatched)
    keymoat_rest();
}

long keymoat_exchange_shown_stack(const stack_t *new, stack_t *old) {
  enum { LEAST_SIZE = 2048, AUTODISARM = 1U << 31 };
  const stack_t now = keymoat_sealer.shown_stack;
  const bool is_on_it = lies_in(__builtin_frame_address(0), now.ss_sp, now.ss_size);
  const unsigned mode = new ? new->ss_flags & ~AUTODISARM : SS_DISABLE;
  if (new && is_on_it)
    return -EPERM;
  if (mode > SS_DISABLE)
    return -EINVAL;
  if (mode != SS_DISABLE && new->ss_size < LEAST_SIZE)
    return -ENOMEM;
  if (new)
    keymoat_sealer.shown_stack = mode == SS_DISABLE ? (stack_t){.ss_flags = SS_DISABLE} : *new;
  if (old)
    *old = (stack_t){now.ss_sp, now.ss_flags | (is_on_it ? SS_ONSTACK : 0), now.ss_size};
  return 0;
}
