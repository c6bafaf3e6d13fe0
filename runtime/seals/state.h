// What the parts of this layer share. All of it needs the window's lock.
#pragma once

#include "cipher.h"
#include "seals.h"

#include <sys/syscall.h>

#pragma GCC visibility push(hidden)

// A *frame* is a page of the window. So many can serve any one instruction.
enum { LEAST_FRAMES = 8, MOST_FRAMES = (1 << 15) - 1, NO_FRAME = 0 };
enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static inline char *page_of(const void *address) {
  return (char *)address - (uintptr_t)address % PAGE;
}

static inline uint64_t random_word(void) {
  uint64_t word = 0;
  __asm__ volatile("1: rdrand %0; jnc 1b" : "=r"(word));
  return word;
}

// records.c

struct record {
  uint64_t is_sealable : 1, permissions : 2, key : 4;
  uint64_t label : 7; // One more than the number of the label that must be held, or 0.
  uint64_t is_wiped_in_child : 1, is_missing_in_child : 1, is_shared : 1;
  uint64_t frame : 15;
  uint64_t slot : 32; // 0 while a private page is all zeros.
};

// Null unless the page is sealable. This alone needs no lock.
struct record *keymoat_record_of(const void *address);
struct record *keymoat_place_of_record(const void *address);
// The first sealable page from `page` on, or else `end`.
char *keymoat_next_sealable(char *page, char *end);
uint32_t keymoat_take_slot(void);
void keymoat_free_slot(uint32_t number);
struct sealed_page *keymoat_slot_at(uint32_t number);

// vault.c

// Private memory that `mlockall` leaves out: at `place`, unless that is null.
char *keymoat_map_unlocked(char *place, size_t size, int permissions);
// Private memory with no access, in place of what is there.
void keymoat_blank_out(char *start, size_t size);
// Puts a part of the vault there, which children inherit. False if it cannot be locked.
bool keymoat_map_frames(char *place, size_t size);
char *keymoat_frame_at(unsigned frame);
void keymoat_make_vault(void);
// Makes that frame usable, after all before it. False if no more memory can be locked.
bool keymoat_add_frame(unsigned frame);
_Noreturn void keymoat_lack_locked_memory(void);

struct errand {
  enum { SEAL, SEAL_AND_WIPE, UNSEAL, WIPE, READ, WRITE, FORGET_KEY, PROBE, COPY_PREKEY } kind;
  char *frame; // If SEAL has none, it takes `outside`.
  struct sealed_page *sealed;
  uint32_t number; // That of the slot. For READ and WRITE, where in the frame `size` bytes lie.
  void *outside;
  size_t size;
};
bool keymoat_in_vault(const struct errand *errand);
void keymoat_unseal(char *frame, struct sealed_page *sealed, uint32_t number);
static inline void forget_key(void) { keymoat_in_vault(&(struct errand){.kind = FORGET_KEY}); }
// The first comes before a fork, and the second after it.
void keymoat_copy_vault(void);
void keymoat_part_vaults(bool is_child);

// shares.c

// At the start, and in each child.
void keymoat_introduce_process(void);
// Returns the slot of the first page. The others follow.
uint32_t keymoat_new_share(size_t pages);
void keymoat_drop_shared_page(uint32_t slot);
// Returns its frame; null if no more memory can be locked.
char *keymoat_hold_shared_page(uint32_t slot);
void keymoat_let_go_of_shared_page(uint32_t slot);
void keymoat_end_holds_of_the_dead(void);

// window.c

// Gives a page that is in the window the key and the permissions of its record.
void keymoat_apply_record(char *page, const struct record *record, uint64_t held);
void keymoat_take_out(struct record *record, bool keeps_content);
// It leaves pinned pages, and says whether there are any.
bool keymoat_seal_window(void);
void keymoat_save_pinned_pages(void);
// The second is for the child of a fork, which has none of the frames.
void keymoat_start_window(void);
void keymoat_restart_window(void);

// ranges.c

void keymoat_follow_advice_in_child(void);

// idle.c

// Sees that the window will be sealed. Only the handler of signals may call it.
void keymoat_watch_window(void);
void keymoat_forget_watcher(void);

// threads.c

void keymoat_reattach_sealer(void);

// calls.S

extern atomic_int keymoat_work_stack_is_taken;
void keymoat_open_vault(void);
void keymoat_close_vault(void);
// It leaves no register as `function` had it, but for the result.
bool keymoat_call_in_vault(void *core, char *frame, const void *wish,
                           bool function(void *, char *, const void *), void *stack);
// `clone` for a thread that has no TLS, and ends when `function` returns.
long keymoat_start_bare_thread(void *stack, atomic_int *id, void function(void));

#pragma GCC visibility pop
