// The functions that have a coded version, or are staged, do to a secret what libc's do.
// key: hex
#define _GNU_SOURCE
#include <ctype.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "case.h"

static uint8_t digest[KEY_SIZE];

static void absorb(const void *bytes, size_t size) {
  static unsigned next;
  for (size_t at = 0; at < size; at++, next++)
    digest[next % KEY_SIZE] = digest[next % KEY_SIZE] * 31 + ((const uint8_t *)bytes)[at] + 1;
}

static void absorb_text(const char *text) { absorb(text, strlen(text)); }
static void absorb_number(long number) { absorb(&number, sizeof number); }

static void strings(const char *hex) {
  char text[200] = "", *rest = NULL, *copy = strdup(hex);
  strncat(strcat(strcpy(text, hex + 40), ",X;"), hex, 9);
  absorb_text(stpncpy(text + 100, hex + 60, 9) - 4);
  absorb_number(strchr(text, ',') - text + (strrchr(text, 'X') - strstr(text, ",X")));
  absorb_number((long)strspn(text, "0123456789abcdef") + (long)strcspn(text, ";"));
  absorb_number((strcasecmp(text + 25, "x") > 0) + 2 * (memcmp(copy, hex, 64) == 0));
  absorb_number((char *)memmem(text, 40, "X;", 2) - (char *)memchr(text, ',', 40));
  for (char *word = strtok_r(text, ",;", &rest); word; word = strtok_r(NULL, ",;", &rest))
    absorb_text(word);
  absorb_number(toupper(copy[3]));
  free(copy);
}

static void formats(const char *hex) {
  char text[200], word[8], *end = NULL, *made = NULL;
  uint8_t byte = 0;
  long number = 0;
  absorb_number(snprintf(text, 30, "%.*s|%5d|%c|%.1f|%s", 7, hex, hex[1], hex[2], 1.5, hex));
  absorb_text(text);
  (void)sprintf(text, "%2$.4s %1$d 100%% %3$.3s", 7, hex + 1, hex + 9);
  absorb_text(text);
  // NOLINTNEXTLINE(cert-err34-c)
  absorb_number(sscanf(hex, "%2hhx%*2c%6lx%3[0-9a-f]", &byte, &number, word));
  absorb_number(byte + number), absorb_text(word);
  (void)snprintf(text, sizeof text, "%.6s!", hex);
  absorb_number(strtol(text, &end, 16)), absorb_text(end);
  if (asprintf(&made, "<%.9s>", hex) > 0)
    absorb_text(made);
  free(made);
}

static void system_calls(char *hex) {
  int ends[2];
  char first[5], second[20];
  struct iovec sent[] = {{hex, 10}, {"public", 6}}, received[] = {{first, 5}, {second, 20}};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || writev(ends[0], sent, 2) != 16 ||
      recvmsg(ends[1], &(struct msghdr){.msg_iov = received, .msg_iovlen = 2}, 0) != 16)
    exit(4);
  absorb(first, 5), absorb(second, 11);

  char *pages = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  strcpy(pages + 4000, hex);
  pages = mremap(pages, 4096, 1 << 20, MREMAP_MAYMOVE);
  absorb_text(pages + 4000);
  madvise(pages, 4096, MADV_DONTNEED);
  absorb(pages + 4000, 16);
}

static void lock_beside_key(const char *hex) {
  struct {
    char before[9];
    pthread_mutex_t lock;
  } *both = malloc(sizeof *both);
  memset(both, 0, sizeof *both);
  memcpy(both->before, hex, sizeof both->before);
  absorb_number(pthread_mutex_lock(&both->lock));
  absorb_number(pthread_mutex_trylock(&both->lock));
  absorb(both->before, sizeof both->before);
}

int main(int argc, char **argv) {
  char *hex = NULL;
  size_t room = 0;
  FILE *file = fopen(argv[1], "r");
  if (getline(&hex, &room, file) < 2 * KEY_SIZE)
    return 2;
#pragma tainter cryptotag(hex)
  strings(hex);
  formats(hex);
  system_calls(hex);
  lock_beside_key(hex);
  return finish(argv[2], digest);
}
