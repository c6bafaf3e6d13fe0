// What the files of the back end share.
#pragma once

#include "backend.h"

#pragma GCC visibility push(hidden)

void keymoat_start_holds(void);
void keymoat_start_counting(void);
// For a gate, and for the way back from a reverse gate.
void keymoat_count_gate(label_set opened);
// Ends the process if a thread has got past the runtime. It comes before `mprotect` opens anything.
void keymoat_check_one_thread(void);

#pragma GCC visibility pop
