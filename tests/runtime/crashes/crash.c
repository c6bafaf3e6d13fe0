// Usage: crash KEY_FILE HOW. Dies while the key is in a thread's registers.
#include <signal.h>

#include "case.h"
#include "outside.h"

static uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
static volatile int is_spinning;

static void *spin(void *unused) {
  outside_spin(key, &is_spinning);
  return NULL;
}

static uint64_t descend(uint64_t word, uint64_t other) {
  volatile uint64_t frame[100];
  frame[0] = word;
  return (is_spinning ? 0 : descend(word, other)) * word + frame[0] * other;
}

static void on_fault(int number) { signal(number, SIG_DFL); }

int main(int argc, char **argv) {
  pthread_t thread = 0;
  load(argv[1], key, sizeof key);
  if (strcmp(argv[2], "handled") == 0)
    signal(SIGSEGV, on_fault);
  if (strcmp(argv[2], "fault") == 0 || strcmp(argv[2], "handled") == 0)
    outside_store(key, NULL);
  if (strcmp(argv[2], "overflow") == 0)
    key[0] = descend(*(uint64_t *)key, *(uint64_t *)(key + 16));
  pthread_create(&thread, NULL, spin, NULL);
  while (!is_spinning)
    usleep(1000);
  if (strcmp(argv[2], "quit") == 0)
    pthread_kill(thread, SIGQUIT), pause();
  abort();
}
