// Usage: domain_and_thread [thread-first]. It prints which of the two it has got.
#include <errno.h>
#include <keymoat_domains.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *wait_for_ever(void *unused) {
  for (;;)
    pause();
  return unused;
}

static void start_thread(void) {
  if (pthread_create(&(pthread_t){0}, NULL, wait_for_ever, NULL) == 0)
    puts("thread");
}

int main(int argc, char **argv) {
  if (argc > 1)
    start_thread();
  if (keymoat_domain_create())
    puts("domain");
  else if (errno != ENOTSUP)
    return 1;
  if (argc == 1)
    start_thread();
}
