// `printf` and its like. The format says which arguments are strings. Those go to a stage, with a
// plain copy of the list, and libc does the rest.

#include "versions.h"

#include <stdlib.h>
#include <syslog.h>

int __vfprintf_chk(FILE *stream, int level, const char *format, va_list list);
int __vdprintf_chk(int file, int level, const char *format, va_list list);
int __vsnprintf_chk(char *to, size_t size, int level, size_t room, const char *format,
                    va_list list);
void __vsyslog_chk(int priority, int level, const char *format, va_list list);

enum kind { INTEGER, TEXT, POINTER_TO_FOLLOW, DOUBLE, LONG_DOUBLE };

struct argument {
  word kind, value, upper;
  // Of a text: the most that is printed, or the argument that says so.
  word limit, limit_is_argument;
};

struct message {
  size_t count;
  struct argument arguments[MOST_ARGUMENTS];
};

static struct argument *argument_at(struct message *message, size_t index) {
  for (; message->count <= index; message->count++)
    message->arguments[message->count].kind = INTEGER;
  return &message->arguments[index];
}

static bool is_among(char character, const char *set) {
  while (*set && *set != character)
    set++;
  return *set;
}

// `*format` is just after a '%'.
static void read_conversion(const char **format, struct message *message, size_t *next) {
  size_t own_turn = 0, limit = SIZE_MAX;
  const size_t named = take_position(format, &own_turn);
  bool is_long = false, is_longer = false, limit_is_argument = false;
  while (is_among(**format, "-+ #0'I"))
    ++*format;
  if (**format == '*')
    ++*format, argument_at(message, take_position(format, next));
  take_number(format);
  if (**format == '.') {
    limit_is_argument = *++*format == '*';
    *format += limit_is_argument;
    limit = limit_is_argument ? take_position(format, next) : take_number(format);
    if (limit_is_argument)
      argument_at(message, limit);
  }
  for (; is_among(**format, "hlLqjzZt"); ++*format) {
    is_longer |= **format == 'L' || **format == 'q' || (is_long && **format == 'l');
    is_long |= **format == 'l';
  }
  const char letter = **format;
  *format += letter != 0;
  if (!is_among(letter, "diouxXbBcCpnsSeEfFgGaA"))
    return;
  struct argument *argument =
      argument_at(message, own_turn ? take_position(&(const char *){""}, next) : named);
  if (is_among(letter, "eEfFgGaA"))
    argument->kind = is_longer ? LONG_DOUBLE : DOUBLE;
  else if (letter == 'n' || letter == 'S' || (letter == 's' && is_long))
    argument->kind = POINTER_TO_FOLLOW;
  else if (letter == 's' && argument->kind == TEXT) // It is printed twice.
    argument->limit = SIZE_MAX, argument->limit_is_argument = false;
  else if (letter == 's')
    *argument = (struct argument){TEXT, 0, 0, limit, limit_is_argument};
}

// Coded code has no use of the x87 registers, so a long double goes as two words.
static void fetch(struct argument *argument, va_list list) {
  struct argument_list *fields = (struct argument_list *)list;
  if (argument->kind == LONG_DOUBLE) {
    const word *both = (word *)(fields->next + (uintptr_t)fields->next % sizeof(long double));
    argument->value = both[0], argument->upper = both[1];
    fields->next = (char *)(both + 2);
  } else if (argument->kind == DOUBLE) {
    const double number = va_arg(list, double);
    __builtin_memcpy(&argument->value, &number, sizeof number);
  } else {
    argument->value = va_arg(list, word);
  }
}

// NOLINTBEGIN(performance-no-int-to-ptr)
static const char *coded_text(const struct argument *argument) {
  const char *pointer = (const char *)argument->value;
  if (argument->kind == POINTER_TO_FOLLOW && is_coded(pointer))
    __keymoat_refuse_call("printf", "%n and wide strings cannot be masked or encrypted");
  return argument->kind == TEXT && is_coded(pointer) ? pointer : NULL;
}
// NOLINTEND(performance-no-int-to-ptr)

// Leaves the length of each coded text in its `limit`, and returns the room that they need.
static size_t read_message(struct message *message, const char *format, va_list list) {
  size_t next = 0, room = 0;
  message->count = 0;
  while (*format)
    if (*format++ == '%')
      read_conversion(&format, message, &next);
  for (size_t i = 0; i < message->count; i++)
    fetch(&message->arguments[i], list);
  for (struct argument *each = message->arguments; each < message->arguments + message->count;
       each++) {
    const char *text = coded_text(each);
    if (text && each->limit_is_argument)
      each->limit = (int)message->arguments[each->limit].value;
    if (text)
      room += part_size(each->limit = VERSION(strnlen)(text, each->limit));
  }
  return room;
}

// The stage starts with the list. The format follows at `*format`.
static char *stage_message(const char **format, va_list list) {
  struct message message;
  const size_t texts = read_message(&message, *format, list), length = length_of(*format);
  const size_t list_size = part_size(LIST_SIZE) + message.count * 3 * WORD;
  char *stage = __keymoat_stage(part_size(list_size) + part_size(length) + texts), *next = stage;
  RAW word *slot = (RAW word *)start_list(take_part(&next, list_size));
  if (is_coded(*format))
    *format = copy_to_stage(take_part(&next, length), *format, length);
  for (struct argument *each = message.arguments; each < message.arguments + message.count;
       each++) {
    const char *text = coded_text(each);
    slot += each->kind == LONG_DOUBLE && (uintptr_t)slot % sizeof(long double);
    *slot++ =
        text ? (word)copy_to_stage(take_part(&next, each->limit), text, each->limit) : each->value;
    if (each->kind == LONG_DOUBLE)
      *slot++ = each->upper;
  }
  return stage;
}

static int finish(char *stage, int result) {
  __keymoat_unstage(stage);
  return result;
}

int VERSION(vfprintf_chk)(FILE *stream, int level, const char *format, va_list list) {
  void *stage = stage_message(&format, list);
  return finish(stage, __vfprintf_chk(stream, level, format, stage));
}

int VERSION(vdprintf_chk)(int file, int level, const char *format, va_list list) {
  void *stage = stage_message(&format, list);
  return finish(stage, __vdprintf_chk(file, level, format, stage));
}

int VERSION(vsyslog_chk)(int priority, int level, const char *format, va_list list) {
  void *stage = stage_message(&format, list);
  __vsyslog_chk(priority, level, format, stage);
  return finish(stage, 0);
}

enum home { GIVEN, ORDINARY, PROTECTED };

// It measures the text first, since `size` may be far more than that.
static int print_into(char **to, size_t size, int level, size_t room, const char *format,
                      va_list list, enum home home) {
  void *stage = stage_message(&format, list);
  const int length = __vsnprintf_chk(NULL, 0, level, 0, format, stage);
  const size_t needed = length < 0 ? 0 : (size_t)length < size ? (size_t)length + 1 : size;
  if (home != GIVEN &&
      (length < 0 || !(*to = home == ORDINARY ? malloc(needed) : __keymoat_malloc(needed))))
    return finish(stage, -1);
  char *text = __keymoat_stage(within(needed, room));
  start_list(stage);
  __vsnprintf_chk(text, needed, level, needed, format, stage);
  copy_from_stage(*to, text, needed);
  return finish(stage, finish(text, length));
}

int VERSION(vsnprintf_chk)(char *to, size_t size, int level, size_t room, const char *format,
                           va_list list) {
  return print_into(&to, within(size, room), level, room, format, list, GIVEN);
}
int VERSION(vsprintf_chk)(char *to, int level, size_t room, const char *format, va_list list) {
  return print_into(&to, SIZE_MAX, level, room, format, list, GIVEN);
}
int VERSION(vasprintf_chk)(char **to, int level, const char *format, va_list list) {
  return print_into(to, SIZE_MAX, level, SIZE_MAX, format, list, ORDINARY);
}
int VERSION(protected_vasprintf_chk)(char **to, int level, const char *format, va_list list) {
  return print_into(to, SIZE_MAX, level, SIZE_MAX, format, list, PROTECTED);
}
int VERSION(vprintf_chk)(int level, const char *format, va_list list) {
  return VERSION(vfprintf_chk)(stdout, level, format, list);
}

// The other forms of each.

#define FORMS(name, v_name, type)                                                                  \
  int VERSION(v_name)(type first, const char *format, va_list list) {                              \
    return VERSION(v_name##_chk)(first, 0, format, list);                                          \
  }                                                                                                \
  int VERSION(name)(type first, const char *format, ...)                                           \
      WITH_LIST(VERSION(v_name)(first, format, list)) int VERSION(name##_chk)(                     \
          type first, int level, const char *format, ...)                                          \
          WITH_LIST(VERSION(v_name##_chk)(first, level, format, list))

// clang-format off
FORMS(fprintf, vfprintf, FILE *)
FORMS(dprintf, vdprintf, int)
FORMS(syslog, vsyslog, int)
FORMS(asprintf, vasprintf, char **)
FORMS(protected_asprintf, protected_vasprintf, char **)

int VERSION(vprintf)(const char *format, va_list list) {
  return VERSION(vprintf_chk)(0, format, list);
}
int VERSION(printf)(const char *format, ...) WITH_LIST(VERSION(vprintf)(format, list))
int VERSION(printf_chk)(int level, const char *format, ...)
  WITH_LIST(VERSION(vprintf_chk)(level, format, list))

int VERSION(vsprintf)(char *to, const char *format, va_list list) {
  return VERSION(vsprintf_chk)(to, 0, SIZE_MAX, format, list);
}
int VERSION(sprintf)(char *to, const char *format, ...)
  WITH_LIST(VERSION(vsprintf)(to, format, list))
int VERSION(sprintf_chk)(char *to, int level, size_t room, const char *format, ...)
  WITH_LIST(VERSION(vsprintf_chk)(to, level, room, format, list))

int VERSION(vsnprintf)(char *to, size_t size, const char *format, va_list list) {
  return VERSION(vsnprintf_chk)(to, size, 0, size, format, list);
}
int VERSION(snprintf)(char *to, size_t size, const char *format, ...)
  WITH_LIST(VERSION(vsnprintf)(to, size, format, list))
int VERSION(snprintf_chk)(char *to, size_t size, int level, size_t room, const char *format, ...)
  WITH_LIST(VERSION(vsnprintf_chk)(to, size, level, room, format, list))
