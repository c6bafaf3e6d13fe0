// Run-time domains: what threads and signals must do for them. Programs have keymoat_domains.h.
#pragma once

#include "heap/heap.h"

#pragma GCC visibility push(hidden)

bool keymoat_has_domains(void);
void keymoat_lock_domains_again(void);
void keymoat_join_domains(void);
// Puts this thread's rights to domains in PKRU, or in the copy that the interrupted code gets back.
void keymoat_take_domain_rights(void);
void keymoat_save_domain_rights(ucontext_t *context);
// Each is true if `signal` needs nothing more.
bool keymoat_answer_domain_signal(const struct signal *signal);
bool keymoat_join_on_fault(const struct signal *signal);

#pragma GCC visibility pop
