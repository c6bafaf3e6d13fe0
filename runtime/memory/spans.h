// The runs of protected pages, which pages.c keeps and locks.c locks. All of this is used under the
// pages' lock.
#pragma once

#include "runtime.h"

#pragma GCC visibility push(hidden)

struct span {
  char *start, *end;
  int permissions;
  keymoat_label label;
  bool grows; // A stack: only its upper part is mapped, and the kernel adds to that.
};

extern struct span keymoat_spans[];
extern size_t keymoat_span_count;

bool keymoat_is_mapped(const char *start, const char *end);
void keymoat_lock_span(struct span span);
void keymoat_lock_spans(void);
// Makes the reserved pages of `stack` a mapping that grows. If that fails, they may be gone.
bool keymoat_plant_stack(struct span stack);

#pragma GCC visibility pop
