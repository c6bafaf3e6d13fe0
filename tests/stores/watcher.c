// Usage: watcher KEY_FILE. A thread reads all of the memory again and again, while workers use the key
// and signals arrive. It prints what it has found: the key, or a half of the key of the encryption.
//
// It knows them only inverted, so that it does not find its own copies.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>

#include "case.h"

enum { WORKERS = 3, SIGNALS = 1500, LEAST_LOOKS = 8, WORDS = KEY_SIZE / 8, CHUNK = 1 << 16 };

static uint8_t *key;
static uint64_t inverted[WORDS + 2];
static atomic_int is_over, looks, handled, finds[WORDS + 2], wrong;

static uint64_t sign(void) {
  uint8_t text[8] = {0};
#pragma tainter mxortag(text)
  uint64_t tag = 0;
  stream_xor(text, text, sizeof text, key);
  memcpy(&tag, text, sizeof tag);
  return tag;
}

static void *work(void *expected) {
  while (!is_over)
    wrong += sign() != *(uint64_t *)expected;
  return NULL;
}

static void on_signal(int number) { handled++; }

static void search(int memory, uintptr_t start, uintptr_t end) {
  static uint8_t chunk[CHUNK + 8];
  for (ssize_t size = 0; start < end; start += CHUNK) {
    size = pread(memory, chunk, end - start < CHUNK ? end - start : CHUNK, (off_t)start);
    for (ssize_t at = 0; at + 8 <= size; at += 4) {
      uint64_t word = 0;
      memcpy(&word, chunk + at, sizeof word);
      for (int i = 0; word && i < WORDS + 2; i++)
        if (inverted[i] && !~(word ^ inverted[i]))
          finds[i]++;
    }
  }
}

static void *watch(void *unused) {
  const int memory = open("/proc/self/mem", O_RDONLY);
  for (char line[512]; !is_over; looks++) {
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char *rest = NULL; fgets(line, sizeof line, maps);) {
      const uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
      if (rest[2] == 'w') // What is in use of a thread's stack is at its end.
        search(memory, end - start > 4 << 20 ? end - (256 << 10) : start, end);
    }
    (void)fclose(maps);
  }
  return unused;
}

// A child reads them, so that they are never in this process as they are.
static void learn(const char *path) {
  int ends[2];
  if (pipe(ends) == 0 && fork() == 0) {
    uint64_t words[WORDS + 2] = {0}, *half = words + WORDS;
    if (pread(open(path, O_RDONLY), words, KEY_SIZE, 0) != KEY_SIZE)
      _exit(1);
    for (int descriptor = 100; descriptor < 1024 && half < words + WORDS + 2; descriptor++)
      if (lseek(descriptor, 0, SEEK_CUR) > 0)
        *half++ = lseek(descriptor, 0, SEEK_CUR);
    for (int i = 0; words + i < half; i++)
      words[i] = ~words[i];
    _exit(write(ends[1], words, sizeof words) < 0);
  }
  if (read(ends[0], inverted, sizeof inverted) != sizeof inverted)
    exit(2);
}

int main(int argc, char **argv) {
  pthread_t threads[WORKERS + 1];
  learn(argv[1]);
  key = malloc(KEY_SIZE);
#pragma tainter cryptotag(key)
  load(argv[1], key, KEY_SIZE);
  uint64_t expected = sign();
  (void)signal(SIGUSR1, on_signal);
  for (int i = 0; i <= WORKERS; i++)
    if (pthread_create(&threads[i], NULL, i < WORKERS ? work : watch, &expected))
      return 3;
  for (int sent = 0; handled < SIGNALS || looks < LEAST_LOOKS; usleep(50))
    pthread_kill(threads[sent++ % WORKERS], SIGUSR1);
  is_over = 1;
  for (int i = 0; i <= WORKERS; i++)
    pthread_join(threads[i], NULL);
  printf("key: %s\n", finds[0] + finds[1] + finds[2] + finds[3] ? "found" : "not found");
  printf("its key: %s\n", !inverted[WORDS + 1]              ? "none"
                          : finds[WORDS] + finds[WORDS + 1] ? "found"
                                                            : "not found");
  return wrong;
}
