// Opens and closes the labels that have no key, with one `mprotect` for each of their spans.
//
// Threads count their holds under the pages' lock, which costs two more system calls to keep signal
// handlers out. A process's only thread takes no lock. A handler that interrupts it finishes the
// change first. Since that handler may change the spans, the thread then starts over.

#include "ways.h"

#include <errno.h>
#include <sys/single_threaded.h>

_Thread_local label_set keymoat_held;
static size_t holders[MOST_LABELS];
static const label_set *uncounted; // The first thread's holds, until it first takes the lock.
static volatile label_set changing;

// interruptions.S
#pragma GCC visibility push(hidden)
extern volatile uint64_t keymoat_interruptions;
extern const char keymoat_window_start[], keymoat_window_end[];
long keymoat_protect_unless_interrupted(void *start, size_t size, int permissions, uint64_t seen);
#pragma GCC visibility pop

void keymoat_start_holds(void) { uncounted = __libc_single_threaded ? &keymoat_held : NULL; }

// A mapping keeps its key when its permissions change.
static int permissions_of(struct span span) {
  const bool is_open = !keymoat_closes_pages() || keymoat_about(span.label)->key >= 0 ||
                       holders[number_of(span.label)] ||
                       (uncounted && includes(*uncounted, span.label));
  return (is_open ? span.permissions : PROT_NONE) | (span.grows ? PROT_GROWSDOWN : 0);
}

int keymoat_apply_span(struct span span) {
  if (!keymoat_seals())
    return mprotect(span.start, span.end - span.start, permissions_of(span));
  const int key = keymoat_about(span.label)->key;
  keymoat_set_sealable(span.start, span.end - span.start, span.permissions, key,
                       key < 0 ? (int)number_of(span.label) : -1);
  return 0;
}

static void apply_to(label_set labels) {
  for (uint64_t seen = keymoat_interruptions - 1; labels && seen != keymoat_interruptions;) {
    seen = keymoat_interruptions;
    for (size_t i = 0; i < keymoat_span_count; i++) {
      const struct span span = keymoat_spans[i];
      if (!span.permissions || !includes(labels, span.label) || keymoat_about(span.label)->key >= 0)
        continue;
      if (keymoat_seals() && permissions_of(span)) // Faults open sealable pages, one by one.
        continue;
      const long failure = keymoat_protect_unless_interrupted(span.start, span.end - span.start,
                                                              permissions_of(span), seen);
      if (failure) {
        errno = (int)-failure;
        keymoat_die("cannot open or close protected memory");
      }
    }
  }
}

static void hold_alone(label_set labels) {
  const label_set interrupted = changing, changed = labels ^ keymoat_held;
  changing = interrupted | changed;
  atomic_signal_fence(memory_order_seq_cst);
  keymoat_held = labels;
  atomic_signal_fence(memory_order_seq_cst);
  apply_to(changed);
  changing = interrupted;
}

// Returns the labels that have got their first holder, or lost their last.
static label_set recount(label_set old, label_set new) {
  label_set changed = 0;
  for (label_set rest = old ^ new; rest; rest &= rest - 1) {
    const unsigned number = __builtin_ctzl(rest);
    if (new >> number & 1 ? holders[number]++ == 0 : --holders[number] == 0)
      changed |= rest & -rest;
  }
  return changed;
}

static void hold_among_threads(label_set labels) {
  if (labels)
    keymoat_check_one_thread();
  keymoat_lock_pages();
  if (uncounted == &keymoat_held) {
    recount(0, keymoat_held);
    uncounted = NULL;
  }
  const label_set changed = recount(keymoat_held, labels);
  keymoat_held = labels;
  apply_to(changed);
  keymoat_unlock_pages();
}

void keymoat_hold(label_set labels) {
  if (keymoat_held == labels)
    return;
  if (labels)
    keymoat_count_gate(labels);
  if (!keymoat_closes_pages())
    keymoat_held = labels;
  else
    (__libc_single_threaded && uncounted ? hold_alone : hold_among_threads)(labels);
}

void keymoat_finish_hold(ucontext_t *context) {
  if (!changing || !__libc_single_threaded)
    return;
  keymoat_interruptions++;
  if (lies_in(pointer_in(context, REG_RIP), keymoat_window_start,
              keymoat_window_end - keymoat_window_start))
    context->uc_mcontext.gregs[REG_RIP] = (greg_t)keymoat_window_start;
  apply_to(changing);
}

void keymoat_forget_other_holders(void) {
  if (uncounted != &keymoat_held)
    uncounted = NULL;
  for (unsigned number = 0; number < MOST_LABELS; number++)
    holders[number] = !uncounted && keymoat_held >> number & 1;
  if (keymoat_closes_pages())
    apply_to(UINT64_MAX);
}

bool keymoat_was_closed(keymoat_label label, const siginfo_t *fault) {
  const int key = keymoat_about(label)->key;
  return key >= 0 ? fault->si_code == SEGV_PKUERR && (int)fault->si_pkey == key
                  : fault->si_code == SEGV_ACCERR && !includes(keymoat_held, label);
}
