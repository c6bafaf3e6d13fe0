// A child makes a coroutine, although another thread was making one when it was forked.
// status: 0
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "misuse.h"

static void nothing(void) {}

static void make_coroutine(void) {
  static char stack[16384];
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  context.uc_link = NULL;
  makecontext(&context, nothing, 0);
}

static void *keep_making(void *unused) {
  for (;;)
    make_coroutine();
}

int main(int argc, char **argv) {
  char key[16];
#pragma tainter cryptotag(key)
  memset(key, argc, sizeof key);
  pthread_t thread;
  pthread_create(&thread, NULL, keep_making, NULL);
  for (int i = 0, status = 0; i < 100; i++) {
    if (fork() == 0) {
      make_coroutine();
      _exit(0);
    }
    if (wait(&status) < 0 || status)
      return 1;
  }
}
