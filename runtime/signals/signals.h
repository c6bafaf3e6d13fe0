// Signals, and what arrives as one: blocked accesses and crashes.
#pragma once

#include "domains/domains.h"

#pragma GCC visibility push(hidden)

// alternate_stacks.c

// The one that the runtime has made for this thread.
extern _Thread_local stack_t keymoat_signal_stack __attribute__((tls_model("initial-exec")));
void keymoat_add_signal_stack(void);
void keymoat_remove_signal_stack(void);

// handlers.c

// What the program asked for, wherever the kernel has keymoat_signal_entry.
extern struct sigaction keymoat_actions[NSIG];
void keymoat_wrap_glibc_handlers(void);
void keymoat_restore_default(int number);
bool keymoat_dumps_core(int number);
bool keymoat_wants_alternate_stack(int number);

// frames.S

void keymoat_signal_entry(int number, siginfo_t *details, void *context);
_Noreturn void keymoat_return_from_signal(ucontext_t *context);
void keymoat_call_on_stack(keymoat_body *body, void *block, char *top);
// Calls `keymoat_stand_in`, in place of a system call. rcx has where that returns to.
extern char keymoat_stand_in_entry[];

// paging.c

// Returns the frame to go on with, or null if the signal needs nothing more.
ucontext_t *keymoat_sort_signal(int number, siginfo_t *details, ucontext_t *context);

// system_calls.c

void keymoat_pass_system_call(ucontext_t *context);
long keymoat_stand_in(long number, const long *arguments);

// transfers.c

enum { LONGEST_TRANSFER = 256 << 10 }; // More than a datagram has by default.
enum { BY_A_COPY = 1 << 20 }; // Added to the number of a call that the kernel could not make.

struct transfer_form {
  long number;
  int buffer; // The argument after this one has its size, or the number of its parts.
  bool fills, is_vector, has_offset, takes_what_is_there;
};

// Null if the system call cannot be made in parts.
const struct transfer_form *keymoat_transfer_form(long number);
long keymoat_transfer_in_parts(long number, const long *arguments);

// futexes.c

long keymoat_use_shared_futex(const long *arguments);

// delivery.c

enum { RED_ZONE = 128 };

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
// It needs writable settings.
void keymoat_prepare_steps(void);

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

#pragma GCC visibility pop
