// New threads, old ones, blocked ones, ones that end, signal handlers and forks.
#include <semaphore.h>
#include <sys/wait.h>

#include "domains.h"

static struct room room;
static sem_t go, done;

static void *finds(void *allowed) {
  CHECK(access_to(room.bytes) == (intptr_t)allowed);
  return NULL;
}

static void *keeps_it(void *unused) {
  CHECK(keymoat_domain_begin(room.domain, READ_WRITE) == 0);
  return unused;
}

static void wait_for(sem_t *turn) {
  while (sem_wait(turn))
    CHECK(errno == EINTR);
}

static void *older_than_domains(void *unused) {
  sigset_t all;
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  for (int round = 0; round < 4; round++) {
    wait_for(&go);
    CHECK(access_to(room.bytes) == (round % 2 ? PROT_NONE : PROT_READ));
    CHECK(is_readable(room.bytes) == !(round % 2));
    keeps_it(NULL);
    sem_post(&done);
    if (round < 3)
      CHECK(keymoat_domain_end(room.domain) == 0 && sem_post(&done) == 0);
  }
  wait_for(&go);
  return unused;
}

static void *revoke_for_all(void *unused) {
  CHECK(keymoat_domain_protect(room.domain, PROT_NONE) == 0);
  return unused;
}

static void handler(int number) {
  finds((void *)PROT_READ);
  in_a_thread(revoke_for_all, NULL);
}

int main(void) {
  pthread_t old;
  CHECK(!sem_init(&go, 0, 0) && !sem_init(&done, 0, 0));
  CHECK(pthread_create(&old, NULL, older_than_domains, NULL) == 0);
  room = new_room();
  for (int round = 0; round < 4; round++) {
    CHECK(keymoat_domain_protect(room.domain, round % 2 ? PROT_NONE : PROT_READ) == 0);
    sem_post(&go);
    for (int posts = round < 3 ? 2 : 1; posts > 0; posts--)
      wait_for(&done);
  }

  // The child has none of the threads that had begun the domain.
  FAILS(keymoat_domain_destroy(room.domain), EBUSY);
  int status = 0;
  if (fork() == 0)
    _exit(access_to(room.bytes) != PROT_NONE || keymoat_domain_destroy(room.domain));
  CHECK(wait(&status) > 0 && status == 0);
  CHECK(sem_post(&go) == 0 && pthread_join(old, NULL) == 0);
  finds((void *)PROT_NONE);

  keeps_it(NULL);
  in_a_thread(finds, (void *)(intptr_t)(has_keys() ? PROT_NONE : READ_WRITE));
  CHECK(keymoat_domain_end(room.domain) == 0);

  // What is revoked while a handler runs stays so when it returns.
  CHECK(keymoat_domain_protect(room.domain, PROT_READ) == 0);
  signal(SIGUSR1, handler);
  raise(SIGUSR1);
  finds((void *)PROT_NONE);
  in_a_thread(keeps_it, NULL);
  CHECK(keymoat_domain_destroy(room.domain) == 0);
}
