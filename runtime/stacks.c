// Each thread's protected memory: the stack that gates run on, and an area for the secret locals of
// functions that run outside gates.
//
//   guard | stack | unused locals, which guard too | locals in use | guard

#include "runtime.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

// Locked memory is scarce, so the locals become accessible in steps.
enum { GUARD = 64 << 10, LOCALS_STEP = 64 << 10, MOST_LOCALS = 64 << 20, STACK_ALIGNMENT = 16 };

_Thread_local struct thread keymoat_thread;
static pthread_key_t at_thread_exit;

static size_t mapping_size(void) {
  return GUARD + keymoat_settings.stack_size + GUARD + MOST_LOCALS + GUARD;
}

struct thread_variable {
  struct thread_variable *next;
  void **slot;
};

// If a later destructor enters a gate, the thread is attached and detached once more.
static void detach_thread(void *mapping) {
  for (struct thread_variable *each = NULL; (each = keymoat_thread.variables); free(each)) {
    keymoat_thread.variables = each->next;
    keymoat_heap_free(*each->slot);
    *each->slot = NULL;
  }
  keymoat_thread = (struct thread){0};
  __keymoat_munmap(mapping, mapping_size());
}

void keymoat_start_stacks(void) {
  if ((errno = pthread_key_create(&at_thread_exit, detach_thread)))
    keymoat_die("cannot watch for the end of threads");
}

void keymoat_attach_thread(void) {
  keymoat_start();
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  if (!keymoat_thread.stack) { // A signal handler may have got here first.
    const size_t size = keymoat_settings.stack_size;
    char *mapping =
        mmap(NULL, mapping_size(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED ||
        !keymoat_protect_pages(mapping + GUARD, size, PROT_READ | PROT_WRITE))
      keymoat_die("cannot make a protected stack");
    keymoat_thread.stack = mapping + GUARD;
    keymoat_thread.stack_size = size;
    // Just inside, so that a gate counts as entered as soon as it has switched.
    keymoat_thread.tops.protected_top = mapping + GUARD + size - STACK_ALIGNMENT;
    keymoat_thread.tops.locals_top = keymoat_thread.locals_ready = mapping + mapping_size() - GUARD;
    pthread_setspecific(at_thread_exit, mapping);
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void __keymoat_save_stacks(struct keymoat_stacks *saved) {
  if (!keymoat_thread.stack)
    keymoat_attach_thread();
  *saved = keymoat_thread.tops;
}

void __keymoat_restore_stacks(const struct keymoat_stacks *saved) { keymoat_thread.tops = *saved; }

static char *below(char *top, size_t size, size_t alignment) {
  return top - size - ((uintptr_t)(top - size) & (alignment - 1));
}

void *__keymoat_protected_local(size_t size, size_t alignment, uint32_t label) {
  (void)label;
  struct thread *self = &keymoat_thread;
  const size_t room = self->tops.locals_top - (self->stack + self->stack_size + GUARD);
  if (size > room || alignment + LOCALS_STEP > room - size) {
    errno = ENOMEM;
    keymoat_die("a thread's secret local variables exceed 64 MiB");
  }
  char *local = self->tops.locals_top = below(self->tops.locals_top, size, alignment);
  if (local < self->locals_ready) {
    const size_t more = round_up(self->locals_ready - local, LOCALS_STEP);
    char *ready = self->locals_ready - more;
    if (!keymoat_protect_pages(ready, more, PROT_READ | PROT_WRITE))
      keymoat_die("cannot make room for secret local variables");
    self->locals_ready = ready;
  }
  return local;
}

// The top stays aligned for calls, since the reverse gate runs them there.
void *__keymoat_ordinary_local(size_t size, size_t alignment, uint32_t label) {
  (void)label;
  struct keymoat_stacks *tops = &keymoat_thread.tops;
  alignment = alignment < STACK_ALIGNMENT ? STACK_ALIGNMENT : alignment;
  return tops->ordinary_top = below(tops->ordinary_top, size, alignment);
}

void *__keymoat_thread_variable(void **slot, size_t size, size_t alignment, const void *initial,
                                uint32_t label) {
  (void)label;
  if (*slot)
    return *slot;
  keymoat_attach_thread();
  struct thread_variable *entry = malloc(sizeof *entry);
  *slot = __keymoat_aligned_alloc(alignment, size);
  if (!entry || !*slot)
    keymoat_die("cannot make a secret thread-local variable");
  if (initial)
    keymoat_copy(*slot, initial, size);
  *entry = (struct thread_variable){keymoat_thread.variables, slot};
  keymoat_thread.variables = entry;
  return *slot;
}
