// The buffers of glibc's streams. `setvbuf` cannot swap the buffer of a stream that has read ahead,
// so this works on the fields of `FILE`, which are part of glibc's ABI.

#include "runtime.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BUFFER_IS_USERS = 0x1 }; // glibc's _IO_USER_BUF: `fclose` does not free the buffer.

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
  keymoat_copy(buffer, old, size);
  explicit_bzero(old, size);
  if (!(stream->_flags & BUFFER_IS_USERS))
    free(old);
}

void __keymoat_protect_stream(FILE *stream) {
  stream = stream ? stream : stdin;
  flockfile(stream);
  if (!__keymoat_stream_is_protected(stream)) {
    const int saved_errno = errno;
    const size_t size = stream->_IO_buf_base ? stream->_IO_buf_end - stream->_IO_buf_base : PAGE;
    char *buffer = __keymoat_malloc(size);
    if (buffer && stream->_IO_buf_base)
      protect_buffer(stream, buffer, size);
    else if (!buffer || setvbuf(stream, buffer, isatty(fileno(stream)) ? _IOLBF : _IOFBF, size))
      keymoat_die("cannot protect a stream's buffer");
    // Where `fclose` could not free the buffer, it stays behind, still protected.
    stream->_flags =
        (stream->_flags & ~BUFFER_IS_USERS) | (keymoat_settings.owns_free ? 0 : BUFFER_IS_USERS);
    errno = saved_errno;
  }
  funlockfile(stream);
}

void __keymoat_protect_new_stream(FILE *stream) {
  if (stream)
    __keymoat_protect_stream(stream);
}

// Flushing gives what was read ahead back to the file. A pipe cannot take it, so there it stays.
void __keymoat_release_stream(FILE *stream) {
  const int saved_errno = errno;
  flockfile(stream);
  char *old = stream->_IO_buf_base;
  const size_t size = stream->_IO_buf_end - old;
  char *buffer = calloc(1, size);
  if (!buffer)
    keymoat_die("cannot give a stream its buffer back");
  if (lseek(fileno(stream), 0, SEEK_CUR) >= 0 && fflush(stream) == 0)
    stream->_IO_read_base = stream->_IO_read_ptr = stream->_IO_read_end = old;
  if (keymoat_in_heap(stream->_IO_read_ptr))
    keymoat_copy(buffer + (stream->_IO_read_ptr - old), stream->_IO_read_ptr,
                 stream->_IO_read_end - stream->_IO_read_ptr);
  point_into(stream, buffer, size);
  stream->_flags &= ~BUFFER_IS_USERS;
  keymoat_heap_free(old);
  funlockfile(stream);
  errno = saved_errno;
}

// Whatever lies before the read pointer's end is input, which the stream may still use.
static uint32_t drain(void *block) {
  FILE *stream = block;
  flockfile(stream);
  if (stream->_IO_write_ptr == stream->_IO_write_base || fflush(stream) == 0) {
    char *unused = stream->_IO_read_end ? stream->_IO_read_end : stream->_IO_buf_base;
    if (unused && stream->_IO_buf_base <= unused && unused < stream->_IO_buf_end)
      explicit_bzero(unused, stream->_IO_buf_end - unused);
  }
  funlockfile(stream);
  return 0;
}

void __keymoat_drain_stream(FILE *stream) {
  stream = stream ? stream : stdout;
  __keymoat_enter(drain, stream, keymoat_label_at(stream->_IO_buf_base));
}
