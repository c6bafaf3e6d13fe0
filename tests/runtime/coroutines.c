// Coroutines pause below gates, and resume in another order. They switch in each of three ways: by
// `swapcontext`, by that from inside a gate, and by `_longjmp` as OpenSSL's jobs do.
// status: 0
// plain status: 9
#include "misuse.h"
#include "outside.h"

enum { JOBS = 6, PAUSES = 3 };

static uint8_t *key;
static ucontext_t scheduler, jobs[JOBS];
static jmp_buf scheduler_place, job_places[JOBS];
static char stacks[JOBS][1 << 17];
static volatile int finished;

static void pause_job(int job) {
  if (job % 3 == 0)
    swapcontext(&jobs[job], &scheduler);
  else if (job % 3 == 1)
    outside_swap(key, &jobs[job], &scheduler);
  else if (!_setjmp(job_places[job]))
    _longjmp(scheduler_place, 1);
}

static uint8_t keep_in_gate(uint8_t byte, int job) {
  volatile uint8_t frame[300];
  for (int i = 0; i < 300; i++)
    frame[i] = byte + job;
  pause_job(job);
  return frame[0] - job + frame[299] - frame[150];
}

static void work(int job) {
  uint8_t local[KEY_SIZE];
  for (int i = 0; i < PAUSES; i++) {
    local[job] = key[job];
    CHECK(!is_readable(key) && keep_in_gate(key[job], job) == key[job] && local[job] == key[job]);
  }
  finished++;
  _longjmp(scheduler_place, 1);
}

static void resume(int job, int is_first) {
  if (_setjmp(scheduler_place))
    return;
  if (job % 3 == 2 && !is_first)
    _longjmp(job_places[job], 1);
  swapcontext(&scheduler, &jobs[job]);
}

int main(void) {
  key = new_key();
  long size = 0;
  for (int round = 1; round <= 20; round++) {
    for (int job = 0; job < JOBS; job++) {
      getcontext(&jobs[job]);
      jobs[job].uc_stack = (stack_t){stacks[job], 0, sizeof stacks[job]};
      makecontext(&jobs[job], (void (*)(void))work, 1, job);
    }
    for (int turn = 0; turn < JOBS * (PAUSES + 1); turn++) {
      resume(turn % JOBS, turn < JOBS);
      key[JOBS] ^= key[0];
      CHECK(!is_readable(key));
    }
    size = size ? size : kib_of("VmSize");
    CHECK(finished == round * JOBS && kib_of("VmSize") < size + 1024);
  }
}
