// A secret thread-local variable is a protected block, which lasts as long as its thread.

#include "heap.h"

#include <stdlib.h>

static _Thread_local __attribute__((tls_model("initial-exec"))) struct thread_variable {
  struct thread_variable *next;
  void **slot;
} *variables;

void *__keymoat_thread_variable(void **slot, size_t size, size_t alignment, const void *initial,
                                keymoat_label label) {
  if (*slot)
    return *slot;
  struct thread_variable *entry = malloc(sizeof *entry);
  *slot = keymoat_heap_allocate(size, alignment, label);
  if (!entry || !*slot)
    keymoat_die("cannot make a secret thread-local variable");
  if (initial)
    keymoat_copy(*slot, initial, size);
  *entry = (struct thread_variable){variables, slot};
  variables = entry;
  return *slot;
}

void keymoat_free_thread_variables(void) {
  for (struct thread_variable *each = NULL; (each = variables); free(each)) {
    variables = each->next;
    keymoat_heap_free(*each->slot);
    *each->slot = NULL;
  }
}
