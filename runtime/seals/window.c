// The window. A page in it is a second mapping of its frame. Pages leave in the order of their
// frames, unless they are *pinned* for a system call.

#include "state.h"

#include <linux/futex.h>

enum { MOST_PINS = 1 << 14 };

static struct frame {
  char *page;    // Null if it is free, and then all zeros.
  char *content; // The frame itself, unless it only stands for one of a share.
  unsigned pins, next_free;
} frames[1 + MOST_FRAMES] LARGE;
static unsigned made, used, pinned, first_free, hand;

// A thread drops its pins by clearing a flag, which needs no lock.
static struct pin {
  const atomic_bool *holds;
  unsigned frame;
} pins[MOST_PINS] LARGE;
static unsigned pin_count;

static atomic_int lock; // 2 if a thread may be waiting.

static void sweep_pins(void) {
  for (unsigned i = pin_count; i-- > 0;)
    if (!*pins[i].holds) {
      pinned -= --frames[pins[i].frame].pins == 0;
      pins[i] = pins[--pin_count];
    }
}

void keymoat_lock_window(void) {
  if (!atomic_compare_exchange_strong(&lock, &(int){0}, 1))
    while (atomic_exchange(&lock, 2))
      OWN_CALL(SYS_futex, &lock, FUTEX_WAIT_PRIVATE, 2);
  sweep_pins();
}

void keymoat_unlock_window(void) {
  if (atomic_exchange(&lock, 0) == 2)
    OWN_CALL(SYS_futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

static void release(unsigned frame) {
  frames[frame].page = NULL;
  frames[frame].next_free = first_free;
  first_free = frame;
}

static bool add_frame(void) {
  if (!keymoat_add_frame(made + 1))
    return false;
  release(++made);
  return true;
}

void keymoat_start_window(void) {
  while (made < LEAST_FRAMES)
    if (!add_frame())
      keymoat_lack_locked_memory();
}

static void seal(struct record *record, bool wipes) {
  record->slot = record->slot ? record->slot : keymoat_take_slot();
  keymoat_in_vault(&(struct errand){wipes ? SEAL_AND_WIPE : SEAL, frames[record->frame].content,
                                    keymoat_slot_at(record->slot), .number = record->slot});
}

// Once the page is unmapped, no other thread can be writing it.
void keymoat_take_out(struct record *record, bool keeps_content) {
  const unsigned frame = record->frame;
  if (!frame)
    return;
  keymoat_blank_out(frames[frame].page, PAGE);
  if (record->is_shared)
    keymoat_let_go_of_shared_page(record->slot);
  else if (keeps_content)
    seal(record, true);
  else
    keymoat_in_vault(&(struct errand){WIPE, .frame = frames[frame].content});
  record->frame = NO_FRAME;
  release(frame);
  used--;
}

static bool take_one_out(void) {
  for (unsigned tries = 0; tries < made; tries++) {
    hand = hand % made + 1;
    if (frames[hand].page && !frames[hand].pins) {
      keymoat_take_out(keymoat_record_of(frames[hand].page), true);
      return true;
    }
  }
  return false;
}

// At the limit of locked memory, the window stays smaller.
static void make_room(void) {
  if (used <= pinned + LEAST_FRAMES / 2 || !take_one_out())
    keymoat_lack_locked_memory();
}

static unsigned take_frame(void) {
  while (used >= keymoat_settings.window_frames && used >= pinned + LEAST_FRAMES &&
         take_one_out()) {
  }
  if (!first_free && !add_frame())
    make_room();
  const unsigned frame = first_free;
  first_free = frames[frame].next_free;
  used++;
  return frame;
}

static int permissions_of(const struct record *record, uint64_t held) {
  return !record->label || held >> (record->label - 1) & 1 ? record->permissions : PROT_NONE;
}

void keymoat_apply_record(char *page, const struct record *record, uint64_t held) {
  held |= frames[record->frame].pins ? UINT64_MAX : 0;
  if (OWN_CALL(keymoat_settings.vault_bits ? SYS_pkey_mprotect : SYS_mprotect, page, PAGE,
               permissions_of(record, held), record->key))
    STOP_SEALED("cannot open a sealed page; vm.max_map_count may be too low");
}

// Until its record is applied, it is as inaccessible as the vault.
static void load(char *page, struct record *record) {
  if (record->frame)
    return;
  const unsigned frame = take_frame();
  char *content = record->is_shared ? NULL : keymoat_frame_at(frame);
  if (content && record->slot)
    keymoat_unseal(content, keymoat_slot_at(record->slot), record->slot);
  while (!content && !(content = keymoat_hold_shared_page(record->slot)))
    make_room();
  // Some kernels count each mapping as locked memory.
  while (OWN_CALL(SYS_mremap, content, 0, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, page) !=
         (long)page) {
    keymoat_blank_out(page, PAGE);
    make_room();
  }
  frames[frame].content = content;
  frames[frame].page = page;
  record->frame = frame;
  keymoat_watch_window();
}

bool keymoat_bring_in(const void *address, int access, uint64_t held) {
  struct record *record = keymoat_record_of(address);
  if (!record || !(permissions_of(record, held) & access))
    return false;
  load(page_of(address), record);
  keymoat_apply_record(page_of(address), record, held);
  return true;
}

void keymoat_pin(const char *start, size_t size, uint64_t held) {
  for (char *page = page_of(start); page < start + size; page += PAGE) {
    if (!keymoat_bring_in(page, READ_WRITE, held))
      continue;
    const unsigned frame = keymoat_record_of(page)->frame;
    const struct pin *last = pin_count ? &pins[pin_count - 1] : NULL;
    if (last && last->frame == frame && last->holds == &keymoat_sealer.has_pins)
      continue;
    if (pin_count == MOST_PINS)
      STOP_SEALED("system calls are using more than 16384 sealable pages at once");
    keymoat_sealer.has_pins = true;
    pins[pin_count++] = (struct pin){&keymoat_sealer.has_pins, frame};
    pinned += frames[frame].pins++ == 0;
  }
}

bool keymoat_allows(const char *start, size_t size, int access, uint64_t held, uint32_t rights) {
  for (const char *page = page_of(start); page < start + size; page += PAGE) {
    const struct record *record = keymoat_record_of(page);
    // The first bit of a key in PKRU takes all access away, and the second writing.
    if (!record || !(permissions_of(record, held) & access) ||
        rights >> 2 * record->key & (access | PROT_READ))
      return false;
  }
  return true;
}

static void copy(bool reads, char *inside, char *outside, size_t size) {
  for (size_t part = 0; size; size -= part, inside += part, outside += part) {
    const size_t offset = inside - page_of(inside);
    struct record *record = keymoat_record_of(inside);
    part = size < PAGE - offset ? size : PAGE - offset;
    if (record) {
      load(page_of(inside), record);
      keymoat_in_vault(&(struct errand){reads ? READ : WRITE, frames[record->frame].content, NULL,
                                        offset, outside, part});
    } else {
      __builtin_memcpy(reads ? outside : inside, reads ? inside : outside, part);
    }
  }
}

void keymoat_peek(void *to, const void *from, size_t size) { copy(true, (char *)from, to, size); }
void keymoat_poke(void *to, const void *from, size_t size) { copy(false, to, (char *)from, size); }

bool keymoat_seal_window(void) {
  for (unsigned frame = 1; frame <= made; frame++)
    if (frames[frame].page && !frames[frame].pins)
      keymoat_take_out(keymoat_record_of(frames[frame].page), true);
  keymoat_end_holds_of_the_dead();
  forget_key();
  return used;
}

void keymoat_save_pinned_pages(void) {
  for (unsigned frame = 1; frame <= made; frame++)
    if (frames[frame].page && !keymoat_record_of(frames[frame].page)->is_shared)
      seal(keymoat_record_of(frames[frame].page), false);
  forget_key();
}

void keymoat_restart_window(void) {
  for (unsigned frame = 1; frame <= made; frame++) {
    if (frames[frame].page) {
      keymoat_blank_out(frames[frame].page, PAGE);
      keymoat_record_of(frames[frame].page)->frame = NO_FRAME;
    }
    frames[frame] = (struct frame){0};
  }
  made = used = pinned = first_free = hand = pin_count = 0;
  keymoat_start_window();
}
