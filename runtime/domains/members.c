// The threads that know of domains, and how a change reaches all of them.
//
// Only a thread itself can write its PKRU. So each is sent a signal that no program blocks, and the
// handler changes the copy that the kernel restores.

#include "state.h"

#include <errno.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

_Thread_local struct holder *keymoat_holder;
static atomic_int unanswered;

// A thread that has not joined has no rights.
static uint32_t own_rights(uint32_t key_bits) {
  const struct holder *holder = keymoat_holder;
  uint32_t rights = holder ? holder->shared & key_bits : key_bits;
  for (int key = 1; holder && key < KEYS; key++)
    rights &= rights_at(holder->holds[key].levels) | ~bits_of(key);
  return rights;
}

static void set_shared(struct holder *holder, int key, enum level level) {
  holder->shared = (holder->shared & ~bits_of(key)) | (rights_at(level) & bits_of(key));
}

static uint32_t own_signals(void) { return keymoat_holder ? keymoat_holder->signals : 0; }

void keymoat_take_domain_rights(void) {
  for (bool is_stale = keymoat_owners.key_bits; is_stale;) {
    const uint32_t signals = own_signals(), key_bits = keymoat_owners.key_bits;
    keymoat_change_rights(~key_bits, own_rights(key_bits));
    is_stale = own_signals() != signals;
  }
}

void keymoat_save_domain_rights(ucontext_t *context) {
  const uint32_t key_bits = keymoat_owners.key_bits, rights = own_rights(key_bits);
  if (!key_bits)
    return;
  if (keymoat_holder)
    keymoat_holder->signals++;
  keymoat_change_saved_rights(context, ~key_bits, rights);
  // A gate that has read PKRU is about to write it back.
  greg_t *registers = context->uc_mcontext.gregs;
  const uintptr_t at = registers[REG_RIP] - (uintptr_t)keymoat_gates_start;
  for (const struct window *each = keymoat_windows; each->last; each++)
    if (each->first <= at && at <= each->last)
      registers[REG_RAX] = ((uint32_t)registers[REG_RAX] & ~key_bits) | rights;
}

bool keymoat_answer_domain_signal(const struct signal *signal) {
  if (signal->number != SIGNAL_SET_ID || signal->details->si_code != SI_QUEUE ||
      signal->details->si_value.sival_ptr != &unanswered)
    return false;
  keymoat_save_domain_rights(signal->context);
  if (--unanswered == 0)
    keymoat_system_call(SYS_futex, (long)&unanswered, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
  return true;
}

static void interrupt(pid_t thread) {
  siginfo_t details = {.si_signo = SIGNAL_SET_ID, .si_code = SI_QUEUE};
  details.si_value.sival_ptr = &unanswered;
  unanswered++;
  long result = 0;
  while ((result = keymoat_system_call(SYS_rt_tgsigqueueinfo, getpid(), thread, SIGNAL_SET_ID,
                                       (long)&details, 0, 0)) == -EAGAIN)
    sched_yield();
  if (result == -ESRCH)
    unanswered--;
  else if ((errno = (int)-result))
    keymoat_die("cannot change another thread's rights");
}

static void interrupt_others(void) {
  for (const struct member *each = keymoat_owners.tables->members; each; each = each->next)
    if (each->holder != keymoat_holder)
      interrupt(each->id);
  for (int left = 0; (left = unanswered);)
    keymoat_system_call(SYS_futex, (long)&unanswered, FUTEX_WAIT_PRIVATE, left, 0, 0, 0);
}

void keymoat_share_key(int key, enum level level) {
  for (const struct member *each = keymoat_owners.tables->members; each; each = each->next)
    set_shared(each->holder, key, level);
  keymoat_take_domain_rights();
  interrupt_others();
}

static bool barrier(int command) {
  return keymoat_system_call(SYS_membarrier, command, 0, 0, 0, 0, 0) == 0;
}

// The kernel refuses until the process has registered.
void keymoat_fence_members(void) {
  if (keymoat_owners.tables->members->next && !barrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
    barrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
    interrupt_others();
  }
}

int keymoat_join(void) {
  if (keymoat_holder)
    return 0;
  struct tables *tables = keymoat_owners.tables;
  struct member *member = __keymoat_malloc(sizeof *member);
  struct holder *holder =
      mmap(NULL, sizeof *holder, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (!member || holder == MAP_FAILED) {
    __keymoat_free(member);
    if (holder != MAP_FAILED)
      munmap(holder, sizeof *holder);
    return ENOMEM;
  }
  // An idle key keeps the level that its last domain had, and all members must agree on it.
  holder->shared = tables->members ? tables->members->holder->shared : UINT32_MAX;
  for (int key = 1; key < KEYS; key++)
    if (keymoat_owners.of_key[key])
      set_shared(holder, key, level_of(keymoat_find_domain(keymoat_owners.of_key[key])->shared));
  *member = (struct member){tables->members, holder, gettid()};
  tables->members = member;
  keymoat_holder = holder;
  keymoat_sealer.always_traps_calls = true; // No gate tells when it may be using a domain.
  keymoat_take_domain_rights();
  return 0;
}

static int nothing(struct request *request) {
  (void)request;
  return 0;
}

void keymoat_join_domains(void) {
  if (keymoat_on_tables(nothing, &(struct request){0}))
    keymoat_die("cannot give a thread its rights to domains");
}

// A thread that is older than the first domain joins when it first touches one.
bool keymoat_join_on_fault(const struct signal *signal) {
  const bool is_new = signal->number == SIGSEGV && signal->details->si_code == SEGV_PKUERR &&
                      keymoat_owners.key_bits & bits_of((int)signal->details->si_pkey) &&
                      !keymoat_holder;
  if (is_new)
    keymoat_join_domains();
  return is_new;
}

static void remove_members(const struct holder *own, bool removes_own) {
  for (struct member **link = &keymoat_owners.tables->members; *link;) {
    struct member *each = *link;
    if ((each->holder == own) != removes_own) {
      link = &each->next;
      continue;
    }
    *link = each->next;
    keymoat_end_all(each->holder);
    munmap(each->holder, sizeof *each->holder);
    __keymoat_free(each);
  }
}

void keymoat_forget_other_members(void) {
  remove_members(keymoat_holder, false);
  if (keymoat_owners.tables->members)
    keymoat_owners.tables->members->id = gettid();
}

static int leave(struct request *request) {
  (void)request;
  const struct holder *own = keymoat_holder;
  keymoat_holder = NULL;
  keymoat_take_domain_rights();
  remove_members(own, true);
  return 0;
}

static void leave_domains(void) {
  if (keymoat_holder)
    keymoat_on_tables(leave, &(struct request){0});
}

LAYER(DOMAINS, [ON_THREAD_END] = leave_domains);
