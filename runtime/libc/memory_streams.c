// Streams whose content stays in the process. libc's own allocate it in ordinary memory, and write
// to the program's variables whenever they are flushed. These take a gate for each access, so any
// code may flush them.

#include "libc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_ROOM = 256 };

struct content {
  char *bytes; // Zeros follow the first `length`.
  size_t room, length, position;
  bool is_protected, appends;
  keymoat_label label;
  // Where `open_memstream` reports. Without them the room is fixed, and the bytes are the stream's.
  char **text;
  size_t *size;
};

static bool make_room(struct content *content, size_t room) {
  char *bytes = content->is_protected ? keymoat_heap_allocate(room, LEAST_ALIGNMENT, content->label)
                                      : calloc(1, room);
  if (!bytes)
    return false;
  if (content->bytes)
    keymoat_copy(bytes, content->bytes, content->length);
  __keymoat_free(content->bytes);
  content->bytes = bytes, content->room = room;
  return true;
}

// There is always room for a last zero.
static bool reach(struct content *content, size_t end) {
  return !content->text || end < content->room || make_room(content, end + end / 2 + 1);
}

static void report(const struct content *content) {
  if (content->text) {
    keymoat_copy((void *)content->text, (const void *)&content->bytes, sizeof content->bytes);
    keymoat_copy(content->size, &content->position, sizeof content->position);
  }
}

static void move_to(struct content *content, size_t position, bool extends) {
  content->position = position;
  if (extends && position > content->length)
    content->length = position;
  report(content);
}

static size_t at_most(size_t size, size_t start, size_t end) {
  return start >= end ? 0 : size < end - start ? size : end - start;
}

static ssize_t read_content(void *cookie, char *to, size_t size) {
  struct content *content = cookie;
  size = at_most(size, content->position, content->length);
  keymoat_copy(to, content->bytes + content->position, size);
  content->position += size;
  return (ssize_t)size;
}

static ssize_t write_content(void *cookie, const char *from, size_t size) {
  struct content *content = cookie;
  const size_t start = content->appends ? content->length : content->position;
  if (!reach(content, start + size))
    return 0;
  const size_t written = at_most(size, start, content->room);
  errno = written < size ? ENOSPC : errno;
  keymoat_copy(content->bytes + start, from, written);
  move_to(content, start + written, true);
  return (ssize_t)written;
}

static int seek_content(void *cookie, off64_t *offset, int whence) {
  struct content *content = cookie;
  const size_t base = whence == SEEK_CUR   ? content->position
                      : whence == SEEK_END ? content->length
                                           : 0;
  const off64_t position = (off64_t)(base + (size_t)*offset);
  if (position < 0 || (!content->text && (size_t)position > content->room)) {
    errno = EINVAL;
    return -1;
  }
  if (!reach(content, position))
    return -1;
  move_to(content, position, content->text);
  *offset = position;
  return 0;
}

static int close_content(void *cookie) {
  struct content *content = cookie;
  if (content->text)
    keymoat_copy(content->bytes + content->position, "", 1);
  else
    __keymoat_free(content->bytes);
  report(content);
  free(content);
  return 0;
}

static FILE *open_content(struct content wanted, size_t room, const char *mode) {
  const cookie_io_functions_t functions = {read_content, write_content, seek_content,
                                           close_content};
  struct content *content = malloc(sizeof *content);
  if (!content)
    return NULL;
  *content = wanted;
  content->label = __keymoat_new_label;
  FILE *stream = make_room(content, room) ? fopencookie(content, mode, functions) : NULL;
  if (!stream) {
    __keymoat_free(content->bytes);
    free(content);
    return NULL;
  }
  report(content);
  if (content->is_protected)
    __keymoat_protect_stream(stream);
  return stream;
}

FILE *__keymoat_open_memstream(char **text, size_t *size) {
  return open_content((struct content){.is_protected = true, .text = text, .size = size},
                      FIRST_ROOM, "w");
}

FILE *__keymoat_open_ordinary_memstream(char **text, size_t *size) {
  return open_content((struct content){.text = text, .size = size}, FIRST_ROOM, "w");
}

FILE *__keymoat_fmemopen(void *buffer, size_t size, const char *mode) {
  if (!buffer) {
    const struct content own = {
        .is_protected = true, .appends = *mode == 'a', .length = *mode == 'r' ? size : 0};
    return open_content(own, size, mode);
  }
  FILE *stream = fmemopen(buffer, size, mode);
  if (stream && keymoat_pages_are_protected(buffer))
    keymoat_protect_stream_with(stream, keymoat_label_at(buffer));
  return stream;
}

FILE *__keymoat_fopencookie(void *cookie, const char *mode, cookie_io_functions_t functions) {
  FILE *stream = fopencookie(cookie, mode, functions);
  __keymoat_protect_new_stream(stream);
  return stream;
}
