// A job pauses in the middle of its work on the key, on a stack from the heap.
#include <ucontext.h>

#include "case.h"

enum { STACK_SIZE = 1 << 16 };

static ucontext_t scheduler, job;
static struct task {
  uint8_t *key, derived[KEY_SIZE];
} task;

static void work(void) {
  uint64_t carry = 0;
  for (int i = 0; i < KEY_SIZE; i++) {
    carry = rotate(carry, 9) + task.key[i] * 0x9e3779b97f4a7c15;
    if (i % 16 == 8)
      swapcontext(&job, &scheduler);
    task.derived[i] = carry >> 32;
  }
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  load(argv[1], task.key = key, sizeof key);
  getcontext(&job);
  job.uc_stack = (stack_t){malloc(STACK_SIZE), 0, STACK_SIZE};
  job.uc_link = &scheduler;
  makecontext(&job, work, 0);
  for (int i = 0; i < 3; i++) {
    swapcontext(&scheduler, &job);
    checkpoint();
  }
  return finish(argv[2], task.derived);
}
