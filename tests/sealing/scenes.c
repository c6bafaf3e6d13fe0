// What a sealed program does as any other does. Each scene prints its name when it has passed.
#define _GNU_SOURCE
#include <errno.h>
#include <keymoat_domains.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>

#include "filter.h"

enum { PAGE = 4096, LARGE = 1 << 20, READ_WRITE = PROT_READ | PROT_WRITE };

static uint8_t *key;
static uint8_t built_in[2 * PAGE] = {[PAGE + 1] = 77};

static void fill(uint8_t *bytes, size_t size) {
  for (size_t at = 0; at < size; at += PAGE / 4)
    bytes[at] = key[at / PAGE % KEY_SIZE] ^ at / 1000;
}

static int is_filled(const uint8_t *bytes, size_t size) {
  uint8_t wrong = 0;
  for (size_t at = 0; at < size; at += PAGE / 4)
    wrong |= bytes[at] ^ key[at / PAGE % KEY_SIZE] ^ at / 1000;
  return !wrong;
}

static void expect_success_of(pid_t child) {
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void large_transfers(void) {
  uint8_t *one = malloc(LARGE), *other = malloc(LARGE);
  const int file = memfd_create("large", 0);
  fill(one, LARGE);
  CHECK(write(file, one, LARGE) == LARGE && pread(file, other, LARGE, 0) == LARGE);
  CHECK(is_filled(other, LARGE));
  memset(other, 0, LARGE);
  const struct iovec parts[] = {{other, 5}, {other + 5, LARGE - 5}};
  CHECK(lseek(file, 0, SEEK_SET) == 0 && readv(file, parts, 2) == LARGE && is_filled(other, LARGE));
  CHECK(getrandom(other, LARGE, 0) == LARGE && !is_filled(other, LARGE));
  CHECK(read(-1, other, LARGE) == -1 && errno == EBADF);
  free(one), free(other), close(file);
}

// A device gets the pages themselves, where the file system can do that.
static void direct_transfers(void) {
  uint8_t *pages = aligned_alloc(PAGE, 2 * PAGE);
  const int file = open("direct", O_RDWR | O_CREAT, 0600);
  fcntl(file, F_SETFL, O_DIRECT);
  fill(pages, 2 * PAGE);
  CHECK(write(file, pages, 2 * PAGE) == 2 * PAGE);
  memset(pages, 0, 2 * PAGE);
  CHECK(pread(file, pages, 2 * PAGE, 0) == 2 * PAGE && is_filled(pages, 2 * PAGE));
  free(pages), close(file);
}

// The buffer stays while the call waits, though the window goes idle.
static void late_message(void) {
  int ends[2];
  uint8_t *buffer = calloc(3, PAGE);
  CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    fill(buffer, 3 * PAGE), usleep(100000);
    _exit(send(ends[1], buffer, 3 * PAGE, 0) != 3 * PAGE);
  }
  struct msghdr message = {.msg_iov = &(struct iovec){buffer, 3 * PAGE}, .msg_iovlen = 1};
  CHECK(recvmsg(ends[0], &message, 0) == 3 * PAGE && is_filled(buffer, 3 * PAGE));
  expect_success_of(child);
  free(buffer);
}

static uint8_t *new_pages(size_t size, int flags) {
  uint8_t *pages = mmap(NULL, size, READ_WRITE, flags | MAP_ANONYMOUS, -1, 0);
  fill(pages, size);
  return pages;
}

static void children(void) {
  uint8_t *own = new_pages(PAGE, MAP_PRIVATE), *wiped = new_pages(PAGE, MAP_PRIVATE);
  CHECK(madvise(wiped, PAGE, MADV_WIPEONFORK) == 0);
  for (int way = 0; way < 3; way++) {
    const pid_t child = way == 0   ? fork()
                        : way == 1 ? _Fork()
                                   : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (child == 0) {
      CHECK(is_filled(own, PAGE) && wiped[0] == 0 && wiped[PAGE / 2] == 0);
      own[0]++;
      _exit(0);
    }
    expect_success_of(child);
    CHECK(is_filled(own, PAGE) && is_filled(wiped, PAGE));
  }
}

static void shared_pages(void) {
  enum { SIZE = 40 * PAGE, CHILDREN = 3, ROUNDS = 20 };
  uint8_t *pages = new_pages(SIZE, MAP_SHARED);
  sem_t *turn = (sem_t *)(pages + 64);
  pid_t all[CHILDREN];
  CHECK(sem_init(turn, 1, 0) == 0);
  for (int i = 0; i < CHILDREN; i++) {
    if ((all[i] = fork()))
      continue;
    for (int round = 0; round < ROUNDS; round++) {
      CHECK(sem_wait(turn) == 0);
      for (int at = 1; at < SIZE; at += PAGE)
        pages[at]++;
      CHECK(sem_post(turn) == 0);
    }
    _exit(0);
  }
  CHECK(usleep(20000) == 0 && sem_post(turn) == 0);
  for (int i = 0; i < CHILDREN; i++)
    expect_success_of(all[i]);
  for (int at = 1; at < SIZE; at += PAGE)
    CHECK(pages[at] == CHILDREN * ROUNDS);
  CHECK(is_filled(pages, SIZE) && munmap(pages, SIZE) == 0);
}

static void mappings(void) {
  uint8_t *pages = new_pages(20 * PAGE, MAP_PRIVATE);
  const int file = memfd_create("mapped", 0);
  CHECK(write(file, pages, 2 * PAGE + 1) == 2 * PAGE + 1);
  pages = mremap(pages, 20 * PAGE, 2000 * PAGE, MREMAP_MAYMOVE);
  CHECK(is_filled(pages, 20 * PAGE) && pages[1999 * PAGE] == 0);
  CHECK(madvise(pages + PAGE, PAGE, MADV_DONTNEED) == 0 && pages[PAGE] == 0);
  CHECK(mprotect(pages, PAGE, PROT_READ) == 0 && is_filled(pages, PAGE));
  CHECK(getrandom(pages, 1, 0) == -1 && errno == EFAULT);
  const uint8_t *mapped = mmap(NULL, 8 * PAGE, PROT_READ, MAP_PRIVATE, file, 0);
#pragma tainter cryptotag(mapped)
  CHECK(!is_readable(mapped) && is_filled(mapped, 2 * PAGE));
#pragma tainter cryptotag(built_in)
  CHECK(!is_readable(built_in) && built_in[PAGE + *(volatile int *)&file / file] == 77);
}

// No signal cuts a sleep short, no thread is left, and a mask of all signals does no harm.
static void idleness(void) {
  sigset_t all, before;
  CHECK(sigfillset(&all) == 0 && sigprocmask(SIG_SETMASK, &all, &before) == 0);
  uint8_t *pages = new_pages(PAGE, MAP_PRIVATE);
  CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0);
  for (int naps = 0; naps == 0 || kib_of("Threads") > 1; naps++)
    CHECK(naps < 500 && nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL) == 0);
  CHECK(is_filled(pages, PAGE) && unshare(CLONE_VM) == 0);
}

static void spawning(void) {
  char *word = malloc(2 * PAGE);
#pragma tainter cryptotag(word)
  pid_t child = 0;
  memcpy(word + PAGE, "exit 0", sizeof "exit 0");
  new_pages(40 * PAGE, MAP_PRIVATE);
  CHECK(posix_spawn(&child, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", word + PAGE, NULL},
                    NULL) == 0);
  expect_success_of(child);
  free(word);
}

static void *use_a_domain(void *unused) {
  enum { SIZE = 20 * PAGE };
  const keymoat_domain domain = keymoat_domain_create();
  uint8_t *bytes = keymoat_domain_malloc(domain, SIZE);
  const int zeros = open("/dev/zero", O_RDONLY);
  CHECK(keymoat_domain_begin(domain, READ_WRITE) == 0);
  memset(bytes, 1, SIZE);
  CHECK(read(zeros, bytes, SIZE - 1) == SIZE - 1 && bytes[0] == 0 && bytes[SIZE - 1] == 1);
  CHECK(keymoat_domain_end(domain) == 0 && !is_readable(bytes));
  CHECK(keymoat_domain_destroy(domain) == 0 && close(zeros) == 0);
  return unused;
}

// From here on, all of this thread's system calls are trapped.
static void domains(void) {
  pthread_t thread = 0;
  use_a_domain(NULL);
  CHECK(pthread_create(&thread, NULL, use_a_domain, NULL) == 0 && pthread_join(thread, NULL) == 0);
  children(), spawning();
}

static void filtered(void) {
  uint8_t *block = malloc(40 * PAGE);
  const int allowed[] = {SYS_write, SYS_exit_group, SYS_clock_nanosleep, SYS_mprotect,
                         SYS_rt_sigprocmask};
  filter(allowed, sizeof allowed / sizeof *allowed, SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS);
  fill(block, 40 * PAGE);
  CHECK(usleep(100000) == 0 && is_filled(block, 40 * PAGE));
}

#define PLAY(scene) (scene(), puts(#scene), fflush(stdout))

int main(void) {
  key = new_key();
  PLAY(large_transfers), PLAY(direct_transfers), PLAY(late_message), PLAY(children),
      PLAY(shared_pages), PLAY(mappings);
  PLAY(idleness), PLAY(spawning), PLAY(domains), PLAY(filtered);
}
