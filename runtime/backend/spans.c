// The table of protected pages, and its lock.

#include "backend.h"

#include <pthread.h>

// The kernel allows a process about this many mappings.
enum { MOST_SPANS = 65536 };

struct span keymoat_spans[MOST_SPANS] LARGE;
size_t keymoat_span_count;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t mask_before_lock;
static bool lock_masks;

// No signal handler runs while the lock is held. A seccomp filter may forbid masking them, though,
// and with protection keys a handler's gates do not need the lock.
void keymoat_lock_pages(void) {
  const bool masks = !keymoat_is_filtered || keymoat_labels.lack_keys;
  const uint64_t before = masks ? keymoat_set_mask(UINT64_MAX) : 0;
  pthread_mutex_lock(&mutex);
  mask_before_lock = before;
  lock_masks = masks;
}

void keymoat_unlock_pages(void) {
  const uint64_t before = mask_before_lock;
  const bool masks = lock_masks;
  pthread_mutex_unlock(&mutex);
  if (masks)
    keymoat_set_mask(before);
}

bool keymoat_has_room_for_span(void) { return keymoat_span_count + 2 < MOST_SPANS; }

void keymoat_cut_out_span(struct span gap) {
  for (size_t i = keymoat_span_count; i-- > 0;) {
    const struct span old = keymoat_spans[i];
    if (old.end <= gap.start || gap.end <= old.start)
      continue;
    keymoat_spans[i] = keymoat_spans[--keymoat_span_count];
    struct span before = old, after = old;
    before.end = gap.start, after.start = gap.end;
    if (old.start < gap.start)
      keymoat_spans[keymoat_span_count++] = before;
    if (gap.end < old.end && keymoat_span_count < MOST_SPANS)
      keymoat_spans[keymoat_span_count++] = after;
  }
}

void keymoat_record_span(struct span new) {
  keymoat_cut_out_span(new);
  for (struct span *old = keymoat_spans; old < keymoat_spans + keymoat_span_count; old++) {
    if (old->permissions != new.permissions || old->label != new.label || old->grows || new.grows)
      continue;
    if (old->end == new.start) {
      old->end = new.end;
      return;
    }
    if (old->start == new.end) {
      old->start = new.start;
      return;
    }
  }
  keymoat_spans[keymoat_span_count++] = new;
}

struct span keymoat_span_at(const void *address) {
  for (size_t i = 0; i < keymoat_span_count; i++)
    if (lies_in(address, keymoat_spans[i].start, keymoat_spans[i].end - keymoat_spans[i].start))
      return keymoat_spans[i];
  return (struct span){0};
}
