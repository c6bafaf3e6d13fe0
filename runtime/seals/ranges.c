// What the layers above do to runs of sealable pages.

#include "state.h"

#define FOR_EACH_SEALABLE(page, start, size)                                                       \
  for (char *end = (char *)(start) + (size), *(page) = keymoat_next_sealable(start, end);          \
       (page) < end; (page) = keymoat_next_sealable((page) + PAGE, end))

// The bounds of the pages that a child is not to get.
static char *first_advised, *last_advised;

KEEPS_VECTORS bool keymoat_is_sealable(const void *address) { return keymoat_record_of(address); }

KEEPS_VECTORS int keymoat_key_of_sealable(const void *address) {
  return keymoat_record_of(address)->key;
}

static void run(keymoat_window_work *work, void *start, size_t size, long third, long fourth) {
  keymoat_with_window(start, round_up(size, PAGE), third, fourth, work);
}

static long unlock(void) {
  keymoat_unlock_window();
  return 0;
}

// One mapping for all that is out of the window lets the kernel join its parts again.
static void make_sealable(char *start, char *end) {
  for (char *page = start; page < end; page += PAGE) {
    char *next = keymoat_next_sealable(page, end);
    if (page < next)
      keymoat_blank_out(page, next - page);
    for (; page < next; page += PAGE)
      keymoat_place_of_record(page)->is_sealable = true;
  }
}

static long set(void *start, size_t size, long permissions, long owner) {
  keymoat_lock_window();
  make_sealable(start, start + size);
  FOR_EACH_SEALABLE (page, start, size) {
    struct record *record = keymoat_record_of(page);
    record->permissions = permissions & PROT_WRITE ? READ_WRITE : permissions;
    record->key = (uint8_t)owner;
    record->label = owner >> 8;
    if (record->frame)
      keymoat_apply_record(page, record, 0);
  }
  if (!permissions && (uint8_t)owner) // So that closed code which runs into a guard is reported.
    OWN_CALL(SYS_pkey_mprotect, start, size, PROT_NONE, (uint8_t)owner);
  return unlock();
}

void keymoat_set_sealable(void *start, size_t size, int permissions, int key, int label) {
  if (permissions & PROT_EXEC)
    STOP_SEALED("a secret's pages are to be executable, and such pages cannot be sealed");
  run(set, start, size, permissions, (label + 1) << 8 | (key < 0 ? 0 : key));
}

static bool has_content(const uint64_t *page) {
  uint64_t bits = 0;
  for (size_t i = 0; i < PAGE / sizeof bits; i++)
    bits |= ((const volatile uint64_t *)page)[i];
  return bits;
}

static long seal_content(void *start, size_t size, long wipes, long unused) {
  keymoat_lock_window();
  for (char *page = start; page < (char *)start + size; page += PAGE) {
    if (!has_content((uint64_t *)page))
      continue;
    const uint32_t slot = keymoat_place_of_record(page)->slot = keymoat_take_slot();
    keymoat_in_vault(&(struct errand){SEAL, NULL, keymoat_slot_at(slot), slot, page, 0});
    for (size_t i = 0; wipes && i < PAGE / sizeof(uint64_t); i++)
      ((volatile uint64_t *)page)[i] = 0;
  }
  forget_key();
  make_sealable(start, start + size);
  return (void)unused, unlock();
}

void keymoat_seal_content(void *start, size_t size, bool wipes) {
  run(seal_content, start, size, wipes, 0);
}

static long share(void *start, size_t size, long third, long fourth) {
  keymoat_lock_window();
  make_sealable(start, start + size);
  uint32_t slot = keymoat_new_share(size / PAGE);
  FOR_EACH_SEALABLE (page, start, size)
    *keymoat_record_of(page) = (struct record){true, .is_shared = true, .slot = slot++};
  return (void)third, (void)fourth, unlock();
}

void keymoat_share_sealable(void *start, size_t size) { run(share, start, size, 0, 0); }

// What is shared stays.
static void empty(struct record *record) {
  keymoat_take_out(record, false);
  if (record->is_shared)
    return;
  keymoat_free_slot(record->slot);
  record->slot = 0;
}

enum { FORGET = -1, SEAL_NOW = -2, MOVE = -3 };

static void change_page(char *page, long change, ptrdiff_t distance) {
  struct record *record = keymoat_record_of(page);
  if (change == SEAL_NOW || change == MOVE)
    keymoat_take_out(record, true);
  if (change == MOVE)
    *keymoat_place_of_record(page + distance) = *record;
  if (change == FORGET || change == MADV_DONTNEED || change == MADV_FREE)
    empty(record);
  if (change == FORGET && record->is_shared)
    keymoat_drop_shared_page(record->slot);
  if (change == FORGET || change == MOVE)
    *record = (struct record){0};
  if (change == MADV_WIPEONFORK || change == MADV_KEEPONFORK)
    record->is_wiped_in_child = change == MADV_WIPEONFORK;
  if (change == MADV_DONTFORK || change == MADV_DOFORK)
    record->is_missing_in_child = change == MADV_DONTFORK;
  record = keymoat_record_of(page += distance);
  if (record && (record->is_wiped_in_child || record->is_missing_in_child)) {
    first_advised = first_advised && first_advised < page ? first_advised : page;
    last_advised = last_advised > page ? last_advised : page;
  }
}

static long change_pages(void *start, size_t size, long change, long distance) {
  keymoat_lock_window();
  FOR_EACH_SEALABLE (page, start, size)
    change_page(page, change, distance);
  if (!keymoat_window_is_watched())
    forget_key();
  return unlock();
}

void keymoat_forget_sealable(void *start, size_t size) {
  if (start == page_of(start))
    run(change_pages, start, size, FORGET, 0);
}

void keymoat_seal_range(void *start, size_t size) { run(change_pages, start, size, SEAL_NOW, 0); }

void keymoat_move_sealable(void *start, size_t size, void *to) {
  keymoat_forget_sealable(to, size);
  run(change_pages, start, size, MOVE, (char *)to - (char *)start);
}

void keymoat_advise_sealable(void *start, size_t size, int advice) {
  if (advice >= 0)
    run(change_pages, start, size, advice, 0);
}

void keymoat_follow_advice_in_child(void) {
  FOR_EACH_SEALABLE (page, first_advised, first_advised ? last_advised + PAGE - first_advised : 0) {
    const struct record record = *keymoat_record_of(page);
    if (record.is_missing_in_child) {
      change_page(page, FORGET, 0);
      OWN_CALL(SYS_munmap, page, PAGE);
    } else if (record.is_wiped_in_child) {
      change_page(page, MADV_DONTNEED, 0);
    }
  }
}
