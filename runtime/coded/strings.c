// The functions of <string.h> that work on text.

#include "versions.h"

#include <ctype.h>
#include <stdlib.h>

size_t VERSION(strnlen)(const char *text, size_t most) {
  size_t length = 0;
  while (length < most && text[length])
    length++;
  return length;
}

size_t VERSION(strlen)(const char *text) { return length_of(text); }

// Copying. Each of the first three is given the room at `to`, as _FORTIFY_SOURCE does.

char *VERSION(stpcpy_chk)(char *to, const char *from, size_t room) {
  const size_t length = length_of(from);
  return (char *)__builtin_memmove(to, from, within(length + 1, room)) + length;
}

char *VERSION(stpncpy_chk)(char *to, const char *from, size_t size, size_t room) {
  const size_t length = VERSION(strnlen)(from, within(size, room));
  __builtin_memmove(to, from, length);
  return __builtin_memset(to + length, 0, size - length);
}

char *VERSION(strncat_chk)(char *to, const char *from, size_t most, size_t room) {
  const size_t start = length_of(to), length = VERSION(strnlen)(from, most);
  to[within(start + length + 1, room) - 1] = 0;
  __builtin_memmove(to + start, from, length);
  return to;
}

char *VERSION(strcpy_chk)(char *to, const char *from, size_t room) {
  return VERSION(stpcpy_chk)(to, from, room), to;
}
char *VERSION(strncpy_chk)(char *to, const char *from, size_t size, size_t room) {
  return VERSION(stpncpy_chk)(to, from, size, room), to;
}
char *VERSION(strcat_chk)(char *to, const char *from, size_t room) {
  return VERSION(strncat_chk)(to, from, SIZE_MAX, room);
}
char *VERSION(stpcpy)(char *to, const char *from) {
  return VERSION(stpcpy_chk)(to, from, SIZE_MAX);
}
char *VERSION(strcpy)(char *to, const char *from) {
  return VERSION(strcpy_chk)(to, from, SIZE_MAX);
}
char *VERSION(strcat)(char *to, const char *from) {
  return VERSION(strcat_chk)(to, from, SIZE_MAX);
}
char *VERSION(stpncpy)(char *to, const char *from, size_t size) {
  return VERSION(stpncpy_chk)(to, from, size, size);
}
char *VERSION(strncpy)(char *to, const char *from, size_t size) {
  return VERSION(strncpy_chk)(to, from, size, size);
}
char *VERSION(strncat)(char *to, const char *from, size_t most) {
  return VERSION(strncat_chk)(to, from, most, SIZE_MAX);
}

size_t VERSION(strlcpy)(char *to, const char *from, size_t size) {
  if (size)
    *to = 0, VERSION(strncat)(to, from, size - 1);
  return length_of(from);
}

size_t VERSION(strlcat)(char *to, const char *from, size_t size) {
  const size_t start = VERSION(strnlen)(to, size);
  return start + VERSION(strlcpy)(to + start, from, size - start);
}

INLINE char *duplicate(const char *text, size_t most, bool is_protected) {
  const size_t length = VERSION(strnlen)(text, most);
  char *copy = is_protected ? __keymoat_malloc(length + 1) : malloc(length + 1);
  if (copy)
    VERSION(stpncpy)(copy, text, length)[0] = 0;
  return copy;
}

char *VERSION(strndup)(const char *text, size_t most) { return duplicate(text, most, false); }
char *VERSION(strdup)(const char *text) { return VERSION(strndup)(text, SIZE_MAX); }
char *VERSION(protected_strndup)(const char *text, size_t most) {
  return duplicate(text, most, true);
}
char *VERSION(protected_strdup)(const char *text) {
  return VERSION(protected_strndup)(text, SIZE_MAX);
}

// Comparing and searching.

INLINE int compare(const uint8_t *one, const uint8_t *other, size_t most, const int32_t *lower) {
  for (; most--; one++, other++) {
    const uint8_t left = *one, right = *other;
    const int difference = lower ? lower[left] - lower[right] : left - right;
    if (difference || !left)
      return difference;
  }
  return 0;
}

int VERSION(strncmp)(const void *one, const void *other, size_t most) {
  return compare(one, other, most, NULL);
}
int VERSION(strcmp)(const void *one, const void *other) {
  return VERSION(strncmp)(one, other, SIZE_MAX);
}
int VERSION(strncasecmp)(const void *one, const void *other, size_t most) {
  return compare(one, other, most, *__ctype_tolower_loc());
}
int VERSION(strcasecmp)(const void *one, const void *other) {
  return VERSION(strncasecmp)(one, other, SIZE_MAX);
}

const char *VERSION(strchrnul)(const char *text, int wanted) {
  while (*text && *text != (char)wanted)
    text++;
  return text;
}

const char *VERSION(strchr)(const char *text, int wanted) {
  text = VERSION(strchrnul)(text, wanted);
  return *text == (char)wanted ? text : NULL;
}

const char *VERSION(strrchr)(const char *text, int wanted) {
  for (size_t at = length_of(text) + 1; at--;)
    if (text[at] == (char)wanted)
      return text + at;
  return NULL;
}

INLINE const char *find(const char *text, const char *wanted, const int32_t *lower) {
  for (const size_t length = length_of(wanted);; text++) {
    if (compare((const uint8_t *)text, (const uint8_t *)wanted, length, lower) == 0)
      return text;
    if (!*text)
      return NULL;
  }
}

const char *VERSION(strstr)(const char *text, const char *wanted) {
  return find(text, wanted, NULL);
}
const char *VERSION(strcasestr)(const char *text, const char *wanted) {
  return find(text, wanted, *__ctype_tolower_loc());
}

static size_t run_of(const char *text, const char *set, bool are_members) {
  size_t length = 0;
  while (text[length] && !*VERSION(strchrnul)(set, text[length]) != are_members)
    length++;
  return length;
}

size_t VERSION(strspn)(const char *text, const char *set) { return run_of(text, set, true); }
size_t VERSION(strcspn)(const char *text, const char *set) { return run_of(text, set, false); }

const char *VERSION(strpbrk)(const char *text, const char *set) {
  text += run_of(text, set, false);
  return *text ? text : NULL;
}

char *VERSION(strsep)(char **rest, const char *separators) {
  char *word = *rest, *end = word ? word + run_of(word, separators, false) : NULL;
  *rest = end && *end ? (*end = 0, end + 1) : NULL;
  return word;
}

char *VERSION(strtok_r)(char *text, const char *separators, char **rest) {
  text = text ? text : *rest;
  text += run_of(text, separators, true);
  char *end = text + run_of(text, separators, false);
  *rest = *end ? (*end = 0, end + 1) : end;
  return end == text ? NULL : text;
}
