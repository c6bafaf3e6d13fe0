// The mappings that the program has asked to share with its children. Each has its own
// frames and slots, which those inherit. Each process that has a page in its window *holds* it, and
// the last to let go seals it. They all have the same key.

#include "state.h"

#include <errno.h>

enum { MOST_HOLDS = 1 << 16, PAGE_BITS = 24, MOST_SHARES = 1 << (32 - PAGE_BITS) };

struct shared_page {
  struct sealed_page sealed;
  uint32_t frame, holders;
  uint32_t next_free; // After the frame that has this page's number.
  bool has_content;
};

struct ledger {
  _Atomic(uint64_t) lock; // The process that has it.
  atomic_int wakings;
  uint32_t made, first_free, hold_count; // Frames count from 1.
  struct hold {
    uint64_t process;
    uint32_t page;
  } holds[MOST_HOLDS];
  struct shared_page pages[];
};

static struct share {
  struct ledger *ledger; // Null if this entry is free.
  char *frames;
  size_t pages, mapped_pages;
} shares[MOST_SHARES];

// Its ID, below a random name for the namespace that the ID is of.
static uint64_t self;
static bool has_had_shares;

void keymoat_introduce_process(void) {
  const bool has_new_namespace = !self || OWN_CALL(SYS_getppid) == 0;
  self = (has_new_namespace ? random_word() : self) >> 32 << 32 | OWN_CALL(SYS_getpid);
}

static bool has_died(uint64_t process) {
  return process >> 32 == self >> 32 && process != self &&
         OWN_CALL(SYS_kill, (uint32_t)process, 0) == -ESRCH;
}

static void lock(struct ledger *ledger) {
  for (uint64_t owner = 0; !atomic_compare_exchange_strong(&ledger->lock, &owner, self);) {
    OWN_CALL(SYS_sched_yield);
    owner = has_died(owner) ? owner : 0;
  }
}

static size_t ledger_size(size_t pages) {
  return round_up(sizeof(struct ledger) + pages * sizeof(struct shared_page), PAGE);
}

uint32_t keymoat_new_share(size_t pages) {
  enum { FLAGS = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE };
  struct share *share = shares;
  while (share < shares + MOST_SHARES && share->ledger)
    share++;
  if (share == shares + MOST_SHARES || pages >> PAGE_BITS)
    STOP_SEALED("a process can seal 256 shared mappings, each of less than 64 GiB");
  const long ledger = OWN_CALL(SYS_mmap, NULL, ledger_size(pages), READ_WRITE, FLAGS, -1);
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  *share = (struct share){(void *)ledger, keymoat_map_unlocked(NULL, pages * PAGE, PROT_NONE),
                          pages, pages};
  if (ledger < 0 || !keymoat_map_frames(share->frames, pages * PAGE))
    keymoat_lack_locked_memory();
  has_had_shares = true;
  return (share - shares) << PAGE_BITS;
}

static struct share *share_of(uint32_t slot) { return &shares[slot >> PAGE_BITS]; }
static uint32_t number_in_share(uint32_t slot) { return slot % (1 << PAGE_BITS); }

void keymoat_drop_shared_page(uint32_t slot) {
  struct share *share = share_of(slot);
  if (--share->mapped_pages)
    return;
  OWN_CALL(SYS_munmap, share->ledger, ledger_size(share->pages));
  OWN_CALL(SYS_munmap, share->frames, share->pages * PAGE);
  share->ledger = NULL;
}

static char *frame_at(const struct share *share, uint32_t frame) {
  return share->frames + (size_t)(frame - 1) * PAGE;
}

static uint32_t take_frame(const struct share *share) {
  struct ledger *ledger = share->ledger;
  const uint32_t frame = ledger->first_free ? ledger->first_free : ledger->made + 1;
  if (ledger->first_free)
    ledger->first_free = ledger->pages[frame - 1].next_free;
  else if (keymoat_in_vault(&(struct errand){PROBE, .frame = frame_at(share, frame)}))
    ledger->made++;
  else
    return NO_FRAME;
  return frame;
}

char *keymoat_hold_shared_page(uint32_t slot) {
  const struct share *share = share_of(slot);
  struct ledger *ledger = share->ledger;
  const uint32_t number = number_in_share(slot);
  struct shared_page *page = &ledger->pages[number];
  lock(ledger);
  if (ledger->hold_count == MOST_HOLDS)
    STOP_SEALED("the windows of all processes have more than 65536 pages of one shared mapping");
  if (!page->holders && (page->frame = take_frame(share)) && page->has_content)
    keymoat_unseal(frame_at(share, page->frame), &page->sealed, number);
  char *frame = page->frame ? frame_at(share, page->frame) : NULL;
  if (frame) {
    page->holders++;
    ledger->holds[ledger->hold_count++] = (struct hold){self, number};
  }
  ledger->lock = 0;
  return frame;
}

static void end_hold(const struct share *share, struct hold *hold) {
  struct ledger *ledger = share->ledger;
  const uint32_t number = hold->page;
  struct shared_page *page = &ledger->pages[number];
  *hold = ledger->holds[--ledger->hold_count];
  if (--page->holders)
    return;
  keymoat_in_vault(&(struct errand){SEAL_AND_WIPE, frame_at(share, page->frame), &page->sealed,
                                    .number = number});
  page->has_content = true;
  ledger->pages[page->frame - 1].next_free = ledger->first_free;
  ledger->first_free = page->frame;
}

void keymoat_let_go_of_shared_page(uint32_t slot) {
  const struct share *share = share_of(slot);
  lock(share->ledger);
  struct hold *hold = share->ledger->holds, *end = hold + share->ledger->hold_count;
  while (hold < end && (hold->process != self || hold->page != number_in_share(slot)))
    hold++;
  if (hold < end)
    end_hold(share, hold);
  share->ledger->lock = 0;
}

void keymoat_end_holds_of_the_dead(void) {
  for (const struct share *each = shares; each < shares + MOST_SHARES; each++) {
    if (!each->ledger)
      continue;
    lock(each->ledger);
    for (uint32_t i = each->ledger->hold_count; i-- > 0;)
      if (has_died(each->ledger->holds[i].process))
        end_hold(each, &each->ledger->holds[i]);
    each->ledger->lock = 0;
  }
}

KEEPS_VECTORS atomic_int *keymoat_wakings_for(const void *address) {
  static atomic_int of_private_pages;
  const struct record *record = keymoat_record_of(address);
  return record && record->is_shared ? &share_of(record->slot)->ledger->wakings : &of_private_pages;
}

__attribute__((destructor)) static void let_go_at_exit(void) {
  if (has_had_shares)
    keymoat_rest();
}
