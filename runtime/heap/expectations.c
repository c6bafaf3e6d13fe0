// Generic code opens the domain of whichever pointer it is given. A caller that knows better checks
// first, so that a stray offset cannot choose another.

#include "heap.h"

#include <errno.h>

void __keymoat_expect_label(const void *pointer) {
  if (includes(keymoat_about(__keymoat_new_label)->subsets, keymoat_label_at(pointer)))
    return;
  errno = EACCES;
  keymoat_die("blocked a pointer that has strayed from an inbox into another domain");
}
