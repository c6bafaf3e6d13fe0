// The vault is shared memory, so a child must get none of it. It gets the ciphertext, as of one
// moment, and a vault of its own with a copy of the prekey.

#include "state.h"

static uint64_t mask;
static bool trapped_calls;

// Other threads that touch a sealable page meanwhile wait for the lock.
void keymoat_before_fork(void) {
  const uint64_t all = UINT64_MAX;
  uint64_t before = 0;
  OWN_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
  keymoat_lock_window();
  mask = before;
  trapped_calls = keymoat_sealer.traps_calls;
  keymoat_sealer.traps_calls = false;
  if (keymoat_seal_window())
    keymoat_save_pinned_pages();
  keymoat_copy_vault();
}

void keymoat_after_fork(bool is_child) {
  const uint64_t before = mask;
  keymoat_part_vaults(is_child);
  if (is_child) {
    keymoat_work_stack_is_taken = false;
    keymoat_forget_watcher();
    keymoat_restart_window();
    keymoat_follow_advice_in_child();
    keymoat_reattach_sealer();
  }
  keymoat_sealer.traps_calls = trapped_calls;
  keymoat_unlock_window();
  OWN_CALL(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
}
