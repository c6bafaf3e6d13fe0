// What pages.c asks of locks.c, under the pages' lock.
#pragma once

#include "pages.h"

#pragma GCC visibility push(hidden)

bool keymoat_is_mapped(const char *start, const char *end);
void keymoat_lock_span(struct span span);
void keymoat_lock_spans(void);
// Makes the reserved pages of `stack` a mapping that grows. If that fails, they may be gone.
bool keymoat_plant_stack(struct span stack);

#pragma GCC visibility pop
