// The buffers of glibc's streams. `setvbuf` cannot swap the buffer of a stream that has read ahead,
// so this works on the fields of `FILE`, which are part of glibc's ABI.

#include "libc.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
  BUFFER_IS_USERS = 0x1,  // glibc's _IO_USER_BUF: `fclose` does not free the buffer.
  BUFFERS_A_FILE = 0x2000 // _IO_IS_FILEBUF. Otherwise the buffer is the stream's whole content.
};

REPLACE(setvbuf, our_setvbuf);
REPLACE(setbuffer, our_setbuffer);
REPLACE(setbuf, our_setbuf); // NOLINT(bugprone-unsafe-functions): it is not called.

int __keymoat_stream_is_protected(FILE *stream) {
  return keymoat_in_heap((stream ? stream : stdin)->_IO_buf_base);
}

static void point_into(FILE *stream, char *buffer, size_t size) {
  char *old = stream->_IO_buf_base;
  char **pointers[] = {&stream->_IO_read_ptr,  &stream->_IO_read_end,   &stream->_IO_read_base,
                       &stream->_IO_write_ptr, &stream->_IO_write_end,  &stream->_IO_write_base,
                       &stream->_IO_buf_end,   &stream->_IO_buf_base,   &stream->_IO_save_end,
                       &stream->_IO_save_base, &stream->_IO_backup_base};
  for (size_t i = 0; i < sizeof pointers / sizeof *pointers; i++)
    if ((uintptr_t)*pointers[i] - (uintptr_t)old <= size)
      *pointers[i] = buffer + (*pointers[i] - old);
}

static void protect_buffer(FILE *stream, char *buffer, size_t size) {
  char *old = stream->_IO_buf_base;
  point_into(stream, buffer, size);
  keymoat_copy_plain(buffer, old, size);
  explicit_bzero(old, size);
  if (!(stream->_flags & BUFFER_IS_USERS))
    free(old);
}

void keymoat_protect_stream_with(FILE *stream, keymoat_label label) {
  flockfile(stream);
  if (!__keymoat_stream_is_protected(stream) && stream->_flags & BUFFERS_A_FILE) {
    const int saved_errno = errno;
    if (keymoat_settings.codec && stream->_IO_read_ptr < stream->_IO_read_end)
      (void)fflush(stream); // A file takes back what was read ahead.
    const size_t size = stream->_IO_buf_base ? stream->_IO_buf_end - stream->_IO_buf_base : PAGE;
    char *buffer = keymoat_heap_allocate(size, LEAST_ALIGNMENT, label);
    if (buffer && stream->_IO_buf_base)
      protect_buffer(stream, buffer, size);
    else if (!buffer ||
             NEXT(setvbuf)(stream, buffer, isatty(fileno(stream)) ? _IOLBF : _IOFBF, size))
      keymoat_die("cannot protect a stream's buffer");
    if (keymoat_settings.codec) // What it read ahead would lie there plain.
      stream->_IO_buf_end = stream->_IO_buf_base + 1;
    // Where `fclose` could not free the buffer, it stays behind, still protected.
    stream->_flags =
        (stream->_flags & ~BUFFER_IS_USERS) | (keymoat_settings.owns_free ? 0 : BUFFER_IS_USERS);
    errno = saved_errno;
  }
  funlockfile(stream);
}

void __keymoat_protect_stream(FILE *stream) {
  keymoat_protect_stream_with(stream ? stream : stdin, __keymoat_new_label);
}

void __keymoat_protect_new_stream(FILE *stream) {
  if (stream)
    __keymoat_protect_stream(stream);
}

// Flushing gives what was read ahead back to the file. A pipe cannot take it, so there it stays.
void __keymoat_release_stream(FILE *stream) {
  if (!__keymoat_stream_is_protected(stream))
    return;
  const int saved_errno = errno;
  flockfile(stream);
  char *old = stream->_IO_buf_base;
  const size_t size =
      keymoat_settings.codec ? keymoat_heap_size(old) : (size_t)(stream->_IO_buf_end - old);
  char *buffer = calloc(1, size);
  if (!buffer)
    keymoat_die("cannot give a stream its buffer back");
  if (lseek(fileno(stream), 0, SEEK_CUR) >= 0 && fflush(stream) == 0)
    stream->_IO_read_base = stream->_IO_read_ptr = stream->_IO_read_end = old;
  if (keymoat_in_heap(stream->_IO_read_ptr))
    keymoat_copy_plain(buffer + (stream->_IO_read_ptr - old), stream->_IO_read_ptr,
                       stream->_IO_read_end - stream->_IO_read_ptr);
  point_into(stream, buffer, size);
  stream->_IO_buf_end = buffer + size;
  stream->_flags &= ~BUFFER_IS_USERS;
  keymoat_heap_free(old);
  funlockfile(stream);
  errno = saved_errno;
}

// glibc seeks to a multiple of the buffer's size, and reads on from there. So an empty buffer has
// one byte meanwhile.
static char *begin_seek(FILE *stream) {
  flockfile(stream);
  char *start = stream->_IO_buf_base, *end = stream->_IO_buf_end;
  const bool is_empty = stream->_IO_read_end == start && stream->_IO_write_ptr <= start;
  if (!start || !is_empty || !(stream->_flags & BUFFERS_A_FILE))
    return NULL;
  stream->_IO_buf_end = start + 1;
  return end;
}

static int end_seek(FILE *stream, char *end, int result) {
  if (end)
    stream->_IO_buf_end = end;
  funlockfile(stream);
  return result;
}

int __keymoat_fseek(FILE *stream, long offset, int whence) {
  char *end = begin_seek(stream);
  return end_seek(stream, end, fseek(stream, offset, whence));
}

int __keymoat_fsetpos(FILE *stream, const fpos_t *position) {
  char *end = begin_seek(stream);
  return end_seek(stream, end, fsetpos(stream, position));
}

// Whatever lies before the read pointer's end is input, which the stream may still use.
static uint32_t drain(void *block) {
  FILE *stream = block;
  flockfile(stream);
  if (stream->_flags & BUFFERS_A_FILE &&
      (stream->_IO_write_ptr == stream->_IO_write_base || fflush(stream) == 0)) {
    char *unused = stream->_IO_read_end ? stream->_IO_read_end : stream->_IO_buf_base;
    if (unused && stream->_IO_buf_base <= unused && unused < stream->_IO_buf_end)
      explicit_bzero(unused, stream->_IO_buf_end - unused);
  }
  funlockfile(stream);
  return 0;
}

void __keymoat_stop_reading_ahead(const char *unused) {
  (void)unused;
  (void)setvbuf(stdin, NULL, _IONBF, 0);
}

// The bytes that a masked or encrypted program has been given already.
void __keymoat_forget_input(FILE *stream) {
  stream = stream ? stream : stdin;
  flockfile(stream);
  char *start = stream->_IO_buf_base, *next = stream->_IO_read_ptr, *end = stream->_IO_read_end;
  const size_t size = keymoat_in_heap(start) ? keymoat_heap_size(start) : 0;
  if (lies_in(next, start, size + 1) && size && stream->_IO_write_ptr == stream->_IO_write_base) {
    explicit_bzero(start, next - start);
    explicit_bzero(end, start + size - end);
    stream->_IO_read_base = next; // A seek must not go back into them.
    stream->_offset = -1;
  }
  funlockfile(stream);
}

void __keymoat_drain_stream(FILE *stream) {
  __keymoat_enter(drain, stream, keymoat_label_at(stream->_IO_buf_base));
}

void __keymoat_drain_stdout(const void *unused) {
  (void)unused;
  __keymoat_drain_stream(stdout);
}

void __keymoat_drain_stderr(const void *unused) {
  (void)unused;
  __keymoat_drain_stream(stderr);
}

struct pushback {
  int byte;
  FILE *stream;
};

static uint32_t push_back(void *block) {
  struct pushback *call = block;
  call->byte = ungetc(call->byte, call->stream);
  return 0;
}

// A byte that is not the one just read goes to a second buffer.
int __keymoat_ungetc(int byte, FILE *stream) {
  struct pushback call = {byte, stream};
  if (__keymoat_stream_is_protected(stream))
    keymoat_with_scratch(push_back, &call, 0, keymoat_label_at(stream->_IO_buf_base));
  else
    push_back(&call);
  return call.byte;
}

// Closed code uses any stream, so none gets a buffer that lies beside a secret. C lets a stream use
// another than the one that it is offered. One that is protected stays so.
static int our_setvbuf(FILE *stream, char *buffer, int mode, size_t size) {
  const bool was_protected = __keymoat_stream_is_protected(stream);
  const keymoat_label label = keymoat_label_at(stream->_IO_buf_base);
  const bool is_replaced = mode != _IONBF && size && keymoat_pages_are_protected(buffer);
  char *own = is_replaced ? malloc(size) : NULL;
  const int failure = NEXT(setvbuf)(stream, is_replaced ? own : buffer, mode, size);
  if (failure)
    free(own);
  else if (own)
    stream->_flags &= ~BUFFER_IS_USERS;
  if (was_protected)
    keymoat_protect_stream_with(stream, label);
  return failure;
}

static void our_setbuffer(FILE *stream, char *buffer, size_t size) {
  (void)our_setvbuf(stream, buffer, buffer ? _IOFBF : _IONBF, size);
}

static void our_setbuf(FILE *stream, char *buffer) { our_setbuffer(stream, buffer, BUFSIZ); }
