// The process around the gates: signals, crashes, and what stands in for libc's functions.
#pragma once

#include "base.h"

#pragma GCC visibility push(hidden)

// messages.c: safe in a signal handler.

// Prints "keymoat: " and the strings, up to a null one, as one line.
__attribute__((sentinel)) void keymoat_say(const char *first, ...);
_Noreturn void keymoat_die(const char *what);
// `outcome` is what became of the access, and `buffer` may be null.
void keymoat_report_access(const char *outcome, const char *buffer, const void *address,
                           const void *code);
struct hex {
  char text[sizeof "0x0123456789abcdef"];
};
struct hex keymoat_hex(uintptr_t number);

// limits.c: the addresses to reserve for the secret locals of one thread and label.
size_t keymoat_room_for_locals(void);
void keymoat_start_limits(void);

// replacements.c

// A function of libc that the runtime stands in for.
struct replacement {
  const char *name;
  void *ours;
  void *_Atomic next;
};

// Exports `ours` as libc's `name`, unless the program defines its own.
#define EXPORT_AS(name, ours)                                                                      \
  extern __typeof__(name) name __attribute__((weak, alias(#ours), visibility("default"))) // NOLINT

// The same, and takes it over where libc is found first. NEXT(name) is then libc's.
#define REPLACE(name, ours)                                                                        \
  static __typeof__(name)(ours);                                                                   \
  __attribute__((used, retain, section("keymoat_replacements"))) static struct replacement         \
      replacement_##name = {#name, (void *)(ours), NULL};                                          \
  EXPORT_AS(name, ours)
#define NEXT(name) ((__typeof__(&(name)))keymoat_next(&replacement_##name))

void *keymoat_next(struct replacement *replacement);
void keymoat_start_replacements(void);
// Sends libc's own calls of each function to what `find` gives for its name, unless that is null.
void keymoat_redirect_libc(void *(*find)(const char *name));

// one_thread.c

// False, after a line that says why, if the process must keep to one thread.
bool keymoat_may_add_thread(void);
// False, after such a line, if run-time domains would be open to other threads.
bool keymoat_admit_domains(void);
// Ends the process if a thread has got past the runtime. It comes before `mprotect` opens anything.
void keymoat_check_one_thread(void);

// alternate_stacks.c

// What a gate has changed, so that no signal puts its registers on an alternate stack.
struct shelter {
  stack_t displaced; // The thread's own alternate stack, or all zeros.
  uint64_t blocked;
};

// The signals that may arrive there at any time.
extern _Atomic(uint64_t) keymoat_alternate_signals;
struct stacks;
void keymoat_take_shelter(struct stacks *stacks);
void keymoat_leave_shelter(void);
// The alternate stack that the program knows of.
stack_t keymoat_alternate_stack(const ucontext_t *context);
void keymoat_add_signal_stack(void);
void keymoat_remove_signal_stack(void);

// filters.c: true once the process has asked for a seccomp filter.
extern atomic_bool keymoat_is_filtered;

// handlers.c

// glibc's own signals, which its `sigaction` and `sigprocmask` hide.
enum { SIGNAL_CANCEL = 32, SIGNAL_SET_ID = 33 };

// What the program asked for, wherever the kernel has keymoat_signal_entry.
extern struct sigaction keymoat_actions[NSIG];
void keymoat_start_handlers(void);
void keymoat_wrap_glibc_handlers(void);
void keymoat_restore_default(int number);
bool keymoat_dumps_core(int number);
// Sets the kernel's mask, and returns the old one.
uint64_t keymoat_set_mask(uint64_t mask);

static inline uint64_t signal_bit(int number) { return (uint64_t)1 << (number - 1); }

// signals.c

enum { ROOM_FOR_A_SIGNAL = 32 << 10 };

struct signal {
  int number;
  siginfo_t *details;
  ucontext_t *context;
};

void keymoat_on_signal(int number, siginfo_t *details, void *context);
// The bytes that the kernel has saved the vector registers in.
size_t keymoat_vector_area_size(const ucontext_t *context);

// crashes.c

// Kills the process when the handler returns, with no secret in its core file.
void keymoat_crash(const struct signal *signal, bool interrupted_gate);
// Does not return if another thread is crashing.
void keymoat_yield_to_crash(void);

// faults.c

// Whether `signal` is an access to protected memory by code that does not have it open.
bool keymoat_is_blocked(const struct signal *signal);
void keymoat_report_blocked(const struct signal *signal);
// Lets a blocked access through if an audit or a grant allows it, and closes the key afterwards.
// False if `signal` has nothing to do with that.
bool keymoat_step(const struct signal *signal);
// Call these two while the settings are not sealed.
void keymoat_prepare_steps(void);
void keymoat_locate_saved_rights(void);
// Changes the PKRU that the interrupted code goes on with.
void keymoat_change_saved_rights(ucontext_t *context, uint32_t kept, uint32_t added);

// The interrupted instruction, then the return addresses above it.
struct calls {
  void *frames[48];
  int count;
};
void keymoat_find_calls(const ucontext_t *context, struct calls *calls);

// audit.c

void keymoat_log_access(const char *operation, const void *address, const ucontext_t *context);
// True if `signal` is `keymoat audit` asking for a system call to be tried again.
bool keymoat_retry_system_call(const struct signal *signal);

// domains/: what threads and signals do for run-time domains.

bool keymoat_has_domains(void);
void keymoat_lock_domains_again(void);
void keymoat_join_domains(void);
void keymoat_leave_domains(void);
// Puts this thread's rights to domains in PKRU, or in the copy that the interrupted code gets back.
void keymoat_take_domain_rights(void);
void keymoat_save_domain_rights(ucontext_t *context);
// Each is true if `signal` needs nothing more.
bool keymoat_answer_domain_signal(const struct signal *signal);
bool keymoat_join_on_fault(const struct signal *signal);

#pragma GCC visibility pop
