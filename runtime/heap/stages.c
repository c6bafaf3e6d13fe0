// The blocks in which coded code puts plaintext for one call of outside code. A call that never
// returns must not leave that behind, so each thread remembers those under way.

#include "heap.h"

// Only a signal handler can start a call during another.
enum { MOST_STAGES = 4, DEEPEST_CALL = 32 << 10 };

static _Thread_local struct stage {
  char *block;
  const char *frame, *ordinary_frame; // Where its owner is, on each of the two stacks.
} stages[MOST_STAGES] __attribute__((tls_model("initial-exec")));

char *__keymoat_stage(size_t size) {
  const struct stacks *stacks = keymoat_thread.stacks;
  char *block = keymoat_heap_allocate(size, LEAST_ALIGNMENT, stacks->label);
  if (!block)
    keymoat_die("cannot stage a secret for a call");
  keymoat_coding.stages++;
  struct stage *vacant = stages;
  while (vacant->block && vacant < stages + MOST_STAGES - 1)
    vacant++;
  *vacant = (struct stage){block, __builtin_frame_address(0), stacks->tops.ordinary_top};
  return block;
}

static void release(char *block) {
  if (!block)
    return;
  for (struct stage *each = stages; each < stages + MOST_STAGES; each++)
    if (each->block == block)
      each->block = NULL;
  keymoat_heap_free(block);
  keymoat_coding.stages--;
}

static uint32_t wipe_stack(void *unused) {
  (void)unused;
  const size_t room = (char *)__builtin_frame_address(0) - keymoat_thread.stacks->bottom;
  size_t words = (room / 2 < DEEPEST_CALL ? room / 2 : DEEPEST_CALL) / WORD;
  char *start = __builtin_alloca(words * WORD);
  __asm__ volatile("rep stosq" : "+D"(start), "+c"(words) : "a"(0) : "memory");
  return 0;
}

void __keymoat_unstage(char *stage) {
  wipe_stack(NULL);
  release(stage);
}

void keymoat_abandon_stages(const char *from, const char *to) {
  for (struct stage *each = stages; each < stages + MOST_STAGES; each++)
    if (each->block &&
        (lies_in(each->frame, from, to - from) || lies_in(each->ordinary_frame, from, to - from))) {
      __keymoat_enter(wipe_stack, NULL, keymoat_label_at(each->block));
      release(each->block);
    }
}

void keymoat_release_stages(void) {
  for (struct stage *each = stages; each < stages + MOST_STAGES; each++)
    release(each->block);
}
