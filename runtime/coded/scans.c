// `scanf` and its like. The format says how large each target is, and libc fills a stage for it.

#include "versions.h"

int __isoc99_vsscanf(const char *text, const char *format, va_list list);
int __isoc99_vfscanf(FILE *stream, const char *format, va_list list);

// What is staged for a word of a stream, if the format does not limit it.
enum { LONGEST_WORD = 1 << 20 };

struct target {
  char *place, *part;
  size_t size;
  word is_text;
};

static size_t size_of_number(const char **format) {
  size_t size = sizeof(int);
  for (;; ++*format) {
    const char letter = **format;
    if (letter == 'h')
      size /= 2;
    else if (letter == 'L' || letter == 'q' || (letter == 'l' && size == sizeof(long)))
      size = sizeof(long double); // Or for an integer, as many bytes as that can have.
    else if (letter == 'l' || letter == 'j' || letter == 'z' || letter == 't')
      size = sizeof(long);
    else
      return size;
  }
}

static void skip_set(const char **format) {
  *format += **format == '^';
  *format += **format == ']';
  while (**format && **format != ']')
    ++*format;
  *format += **format == ']';
}

// `*format` is just after a '%'. Returns the index of its target, or MOST_ARGUMENTS.
static size_t read_conversion(const char **format, size_t *next, size_t longest,
                              struct target *to) {
  const size_t index = take_position(format, next);
  bool is_skipped = false;
  for (; **format == '*' || **format == '\'' || **format == 'I'; ++*format)
    is_skipped |= **format == '*';
  const size_t width = take_number(format), size = size_of_number(format);
  const char letter = **format;
  *format += letter != 0;
  to->is_text = letter == 's' || letter == '[';
  if (letter == '[')
    skip_set(format);
  if (letter == 'm' || letter == 'S' || letter == 'C' ||
      ((to->is_text || letter == 'c') && size != sizeof(int)))
    __keymoat_refuse_call("scanf", "%m and wide strings cannot be masked or encrypted");
  const char lower = letter | ('a' - 'A');
  const bool is_real = lower == 'a' || ('e' <= lower && lower <= 'g');
  to->size = to->is_text                      ? (width ? width : longest) + 1
             : letter == 'c'                  ? width + !width
             : letter == 'p'                  ? sizeof(void *)
             : is_real || size < sizeof(long) ? size
                                              : sizeof(long);
  if (!is_skipped && letter && letter != '%')
    return index;
  *next -= *next == index + 1;
  return MOST_ARGUMENTS;
}

static size_t read_targets(struct target *targets, const char *format, size_t longest) {
  size_t count = 0, next = 0;
  while (*format) {
    struct target found = {0};
    const size_t index =
        *format++ == '%' ? read_conversion(&format, &next, longest, &found) : MOST_ARGUMENTS;
    for (; index < MOST_ARGUMENTS && count <= index; count++)
      targets[count] = (struct target){0};
    if (index < MOST_ARGUMENTS)
      targets[index] = found;
  }
  return count;
}

// From `text`, or if that is null from `stream`.
static int scan(const char *text, FILE *stream, const char *format, va_list list) {
  struct target targets[MOST_ARGUMENTS];
  const size_t length = text ? length_of(text) : 0, format_length = length_of(format);
  struct target *end = targets + read_targets(targets, format, text ? length : LONGEST_WORD);
  const size_t list_size = part_size(LIST_SIZE) + (end - targets) * WORD;
  size_t room = part_size(list_size) + part_size(length) + part_size(format_length);
  for (struct target *each = targets; each < end; each++)
    room += is_coded(each->place = va_arg(list, char *)) ? part_size(each->size) : 0;

  char *stage = __keymoat_stage(room), *next = stage;
  RAW word *slot = (RAW word *)start_list(take_part(&next, list_size));
  for (struct target *each = targets; each < end; each++) {
    if (is_coded(each->place)) // A number that is not assigned must keep its value.
      each->part =
          copy_to_stage(take_part(&next, each->size), each->place, each->is_text ? 0 : each->size);
    *slot++ = (word)(each->part ? each->part : each->place);
  }
  format = copy_to_stage(take_part(&next, format_length), format, format_length);
  const int result =
      text ? __isoc99_vsscanf(copy_to_stage(next, text, length), format, (void *)stage)
           : __isoc99_vfscanf(stream, format, (void *)stage);
  for (struct target *each = targets; each < end; each++) {
    const size_t written = each->part && each->is_text ? written_length(each->part, each->size) : 0;
    if (each->part)
      copy_from_stage(each->place, each->part, each->is_text ? written + !!written : each->size);
  }
  __keymoat_unstage(stage);
  return result;
}

int VERSION(vsscanf)(const char *text, const char *format, va_list list) {
  return scan(text, NULL, format, list);
}
int VERSION(vfscanf)(FILE *stream, const char *format, va_list list) {
  return scan(NULL, stream, format, list);
}
int VERSION(vscanf)(const char *format, va_list list) { return scan(NULL, stdin, format, list); }

// clang-format off
int VERSION(sscanf)(const char *text, const char *format, ...)
  WITH_LIST(scan(text, NULL, format, list))
int VERSION(fscanf)(FILE *stream, const char *format, ...)
  WITH_LIST(scan(NULL, stream, format, list))
int VERSION(scanf)(const char *format, ...) WITH_LIST(scan(NULL, stdin, format, list))
