// A forked child does the work in an exit handler, after a thread was cancelled in the cipher.
#include <pthread.h>
#include <sys/wait.h>

#include "case.h"

static uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
static const char *message_path;

static void *churn(void *unused) {
  uint8_t stream[KEY_SIZE] = {0};
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); // NOLINT
  for (;;)
    stream_xor(stream, stream, KEY_SIZE, key);
}

static void at_exit(void) { finish(message_path, key); }

int main(int argc, char **argv) {
  pthread_t thread = 0;
  int status = 0;
  load(argv[1], key, sizeof key);
  pthread_create(&thread, NULL, churn, NULL);
  usleep(2000);
  pthread_cancel(thread);
  pthread_join(thread, NULL);
  message_path = argv[2];
  if (fork() == 0)
    exit(atexit(at_exit));
  return wait(&status) < 0 || status;
}
