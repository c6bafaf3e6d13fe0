// Functions of libc that keep a string, a part of one, or a pointer to one.

#include "libc.h"

#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <wchar.h>

struct resolution {
  const char *path;
  char *resolved;
};

static uint32_t resolve(void *block) {
  struct resolution *call = block;
  call->resolved = realpath(call->path, call->resolved);
  return 0;
}

char *__keymoat_realpath(const char *path, char *resolved) {
  struct resolution call = {path, resolved};
  keymoat_with_scratch(resolve, &call, __keymoat_widen(keymoat_label_at(path), resolved),
                       __keymoat_new_label);
  return call.resolved;
}

// No locale of glibc's has shift states.
int __keymoat_mbtowc(wchar_t *character, const char *text, size_t most) {
  const int length = text ? (int)mbrtowc(character, text, most, &(mbstate_t){0}) : 0;
  return length < 0 ? -1 : length;
}

int __keymoat_mblen(const char *text, size_t most) { return __keymoat_mbtowc(NULL, text, most); }

// The link has made sure that these strings are no secrets themselves.

int __keymoat_putenv(char *entry) {
  char *ordinary = keymoat_pages_are_protected(entry) ? strdup(entry) : entry;
  return ordinary ? putenv(ordinary) : -1;
}

void __keymoat_openlog(const char *name, int options, int facility) {
  static char *_Atomic copy;
  char *new = keymoat_pages_are_protected(name) ? strdup(name) : NULL;
  openlog(keymoat_pages_are_protected(name) ? new : name, options, facility);
  if (new)
    free(atomic_exchange(&copy, new));
}
