// Functions of libc that return a buffer of their own, which the next call uses again.

#include "libc.h"

#include <arpa/inet.h>
#include <time.h>

struct conversion {
  const time_t *time;
  struct tm *(*convert)(const time_t *, struct tm *);
  struct tm *result;
};

static uint32_t convert(void *block) {
  struct conversion *call = block;
  call->result = call->convert(call->time, call->result);
  return 0;
}

// There is one for each label.
static void *buffer_in(void *_Atomic *buffers, size_t size) {
  void *_Atomic *slot = &buffers[number_of(__keymoat_new_label)];
  if (!*slot && !(*slot = __keymoat_malloc(size)))
    keymoat_die("cannot make room for a secret result");
  return *slot;
}

static struct tm *broken_down(struct conversion call) {
  static void *_Atomic buffers[MOST_LABELS];
  call.result = buffer_in(buffers, sizeof(struct tm));
  __keymoat_enter(convert, &call, __keymoat_widen(__keymoat_new_label, call.time));
  return call.result;
}

struct tm *__keymoat_gmtime(const time_t *time) {
  return broken_down((struct conversion){time, gmtime_r, NULL});
}

struct tm *__keymoat_localtime(const time_t *time) {
  tzset();
  return broken_down((struct conversion){time, localtime_r, NULL});
}

// libc has one for each thread, and so this has label 0, which every gate opens.
char *__keymoat_inet_ntoa(uint32_t address) {
  static _Thread_local void *buffer __attribute__((tls_model("initial-exec")));
  char text[INET_ADDRSTRLEN] = {0};
  inet_ntop(AF_INET, &address, text, sizeof text);
  keymoat_attach_thread();
  __keymoat_thread_variable(&buffer, sizeof text, LEAST_ALIGNMENT, NULL, 0);
  keymoat_copy_in(buffer, text, sizeof text);
  return buffer;
}
