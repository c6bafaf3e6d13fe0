// What closes a page. Only this layer, and the instructions of the gates, know the ways:
//
//   keys      A label's pages carry its protection key, and a gate changes its thread's PKRU.
//   mprotect  A label that has no key is closed by its pages' permissions, for all threads at once.
//   count     The same, and the gates are counted.
//
// An encrypted process closes nothing.
#pragma once

#include "seals/seals.h"

#pragma GCC visibility push(hidden)

// The labels, which the next layer adds.

enum { MOST_LABELS = 1 << LABEL_BITS, MOST_DOMAINS = 64 };

// Some labels, with a bit for the number of each.
typedef uint64_t label_set;

static inline unsigned number_of(keymoat_label label) { return label >> LABEL_SHIFT; }
static inline keymoat_label label_with(uint64_t number) { return number << LABEL_SHIFT; }
static inline bool includes(label_set labels, keymoat_label label) {
  return labels >> number_of(label) & 1;
}

// Read-only, except while a label is added.
extern struct labels {
  _Alignas(PAGE) _Atomic(uint32_t) key_bits; // Those of PKRU that close all labels.
  atomic_bool lack_keys; // The pages of some label are opened and closed by mprotect.
  atomic_uint count;
  struct label {
    uint64_t domains;
    _Atomic(label_set) subsets;
    _Atomic(uint32_t) subset_bits; // Those of PKRU that close the subsets.
    int key;                       // -1 if it has none.
    char *keyed_page;              // What its new mappings are copied from.
  } all[MOST_LABELS];
  const char *domain_names[MOST_DOMAINS]; // Each ends at a space.
} keymoat_labels;
static_assert(sizeof(struct labels) == PAGE, "the labels fill their own page");
static_assert(offsetof(struct labels, key_bits) == LABELS_KEY_BITS, "see layout.h");

static inline const struct label *keymoat_about(keymoat_label label) {
  return &keymoat_labels.all[number_of(label)];
}

// spans.c: the runs of protected pages. Change them, and the labels, only under the pages' lock.

struct span {
  char *start, *end;
  int permissions;
  keymoat_label label;
  bool grows; // A stack: only its upper part is mapped, and the kernel adds to that.
};

extern struct span keymoat_spans[];
extern size_t keymoat_span_count;

// It also keeps signal handlers out.
void keymoat_lock_pages(void);
void keymoat_unlock_pages(void);
bool keymoat_has_room_for_span(void);
void keymoat_record_span(struct span new);
void keymoat_cut_out_span(struct span gap);
// All zeros if no span has `address`.
struct span keymoat_span_at(const void *address);

// keys.c

static inline bool keymoat_closes_pages(void) { return keymoat_settings.codec != CODEC_ENCRYPT; }
static inline bool keymoat_uses_keys(void) { return keymoat_settings.key_bits; }
// It is closed to this thread. -1 if none is left, or the process uses none.
int keymoat_new_key(void);
// `mprotect`, which also puts the pages behind `key` unless that is -1.
int keymoat_protect_with(int key, void *start, size_t size, int permissions);
// The same for pages that hold secrets, and so are sealable in a sealed process.
int keymoat_protect_secrets(int key, void *start, size_t size, int permissions);
// The PKRU that interrupted code goes on with. The first needs writable settings.
void keymoat_locate_saved_rights(void);
uint32_t keymoat_saved_rights(const ucontext_t *context);
void keymoat_change_saved_rights(ucontext_t *context, uint32_t kept, uint32_t added);

// holds.c

// The labels that this thread holds. The pages of one that has no key are open while any thread
// holds it.
extern _Thread_local label_set keymoat_held __attribute__((tls_model("initial-exec")));
void keymoat_hold(label_set labels);
// Comes first in a signal handler, which may have interrupted that.
void keymoat_finish_hold(ucontext_t *context);
// Gives the pages of `span` their permissions, or none while they must be closed.
int keymoat_apply_span(struct span span);
// In the child of a fork, under the pages' lock.
void keymoat_forget_other_holders(void);
// Whether a fault on a page of `label` came from its being closed.
bool keymoat_was_closed(keymoat_label label, const siginfo_t *fault);

// cipher_key.c

void keymoat_make_cipher_key(atomic_int descriptors[2]);
// Gives a half of the key another descriptor, and leaves the old one open.
bool keymoat_move_cipher_key(atomic_int *descriptor);
// It does nothing unless the process is encrypted.
void keymoat_forbid_core_files(void);

// one_thread.c

// False, after a line that says why, if the process must keep to one thread.
bool keymoat_may_add_thread(void);
// False, after such a line, if run-time domains would be open to other threads.
bool keymoat_admit_domains(void);

#pragma GCC visibility pop
