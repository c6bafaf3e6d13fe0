// `regexec` adds states to a compiled expression as it reads, and they show what it has read. So a
// protected string is matched against a copy, which is compiled in protected memory for that one
// call. For this the runtime notes the source of every expression.

#include "libc.h"

#include <errno.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

// A `regex_t` may move, but what it points to does not.
struct source {
  const void *compiled;
  int flags;
  char pattern[];
};

static void *sources;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void) { pthread_mutex_lock(&mutex); }
static void unlock(void) { pthread_mutex_unlock(&mutex); }
static void watch_for_forks(void) { pthread_atfork(lock, unlock, unlock); }

static int compare(const void *one, const void *other) {
  const uintptr_t left = (uintptr_t)((const struct source *)one)->compiled;
  const uintptr_t right = (uintptr_t)((const struct source *)other)->compiled;
  return (left > right) - (left < right);
}

static struct source *source_of(const regex_t *expression) {
  lock();
  struct source **found =
      (struct source **)tfind(&(struct source){.compiled = expression->buffer}, &sources, compare);
  struct source *source = found ? *found : NULL;
  unlock();
  return source;
}

static void forget(const regex_t *expression) {
  struct source *source = source_of(expression);
  lock();
  if (source)
    tdelete(source, &sources, compare);
  unlock();
  free(source);
}

REPLACE(regcomp, our_regcomp);
REPLACE(regfree, our_regfree);

static int our_regcomp(regex_t *expression, const char *pattern, int flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  const int failure = NEXT(regcomp)(expression, pattern, flags);
  if (failure)
    return failure;
  pthread_once(&once, watch_for_forks);
  forget(expression);
  const size_t size = strlen(pattern) + 1;
  struct source *source = malloc(sizeof *source + size);
  if (source) {
    *source = (struct source){expression->buffer, flags};
    memcpy(source->pattern, pattern, size);
  }
  lock();
  const bool is_noted = source && tsearch(source, &sources, compare);
  unlock();
  if (is_noted)
    return 0;
  free(source);
  NEXT(regfree)(expression);
  return REG_ESPACE;
}

static void our_regfree(regex_t *expression) {
  forget(expression);
  NEXT(regfree)(expression);
}

struct match {
  const struct source *source;
  const char *text;
  size_t count;
  regmatch_t *matches;
  int flags, result;
};

static uint32_t match_privately(void *block) {
  struct match *match = block;
  regex_t copy;
  if (NEXT(regcomp)(&copy, match->source->pattern, match->source->flags))
    return 0;
  match->result = regexec(&copy, match->text, match->count, match->matches, match->flags);
  NEXT(regfree)(&copy);
  return 0;
}

int __keymoat_regexec(const regex_t *expression, const char *text, size_t count,
                      regmatch_t *matches, int flags) {
  if (!keymoat_pages_are_protected(text))
    return regexec(expression, text, count, matches, flags);
  struct match match = {source_of(expression), text, count, matches, flags, REG_ESPACE};
  if (!match.source) {
    errno = EINVAL;
    keymoat_die("a secret is matched against an expression that the runtime did not see compiled");
  }
  const keymoat_label label = keymoat_label_at(text);
  keymoat_with_scratch(match_privately, &match, __keymoat_widen(label, matches), label);
  return match.result;
}
