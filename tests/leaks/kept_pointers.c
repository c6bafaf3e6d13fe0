// libc and the kernel keep pointers into a struct that also holds a key, and use them later.
// flags: -D_GNU_SOURCE
#include <getopt.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "case.h"

struct session {
  uint8_t key[KEY_SIZE];
  int is_verbose;
  char setting[16], buffer[256], signal_stack[1 << 16];
};

static volatile sig_atomic_t was_on_its_stack;

static void on_signal(int number) {
  stack_t now;
  was_on_its_stack = sigaltstack(NULL, &now) == 0 && now.ss_flags & SS_ONSTACK;
}

static const uint8_t *key_of_next_event(int poller) {
  struct epoll_event ready[4];
  if (epoll_wait(poller, ready, 4, 0) != 1)
    exit(4);
  return ((struct session *)ready[0].data.ptr)->key;
}

int main(int argc, char **argv) {
  struct session *session = calloc(1, sizeof *session);
#pragma tainter cryptotag(session->key)
  load(argv[1], session->key, KEY_SIZE);

  setvbuf(stdout, session->buffer, _IOFBF, sizeof session->buffer);
  strcpy(session->setting, "GREETING=hello");
  putenv(session->setting);
  const struct option options[] = {{"verbose", no_argument, &session->is_verbose, 7}, {0}};
  getopt_long(2, (char *[]){"program", "--verbose", NULL}, "", options, NULL);
  sigaltstack(&(stack_t){session->signal_stack, 0, sizeof session->signal_stack}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
  // This waits in the buffer until the program exits.
  printf("%s %d %d\n", getenv("GREETING"), session->is_verbose, was_on_its_stack);

  const int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), &(struct epoll_event){EPOLLIN, {session}});
  return finish(argv[2], key_of_next_event(poller));
}
