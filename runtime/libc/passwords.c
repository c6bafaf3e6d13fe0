// libc's `getpass` reads through an ordinary stream, into an ordinary block.

#include "libc.h"

#include <termios.h>

struct question {
  const char *prompt;
  char *answer;
};

// As libc does, each call uses the block of the one before.
static char *read_line(FILE *stream, bool *has_ended) {
  static struct {
    char *text;
    size_t room;
  } lines[MOST_LABELS];
  const unsigned number = number_of(__keymoat_new_label);
  const bool was_protected = __keymoat_stream_is_protected(stream);
  __keymoat_protect_stream(stream);
  const ssize_t length = keymoat_read_line(&lines[number].text, &lines[number].room, '\n', stream);
  if (!was_protected)
    __keymoat_release_stream(stream);
  char *text = lines[number].text;
  *has_ended = length > 0 && text[length - 1] == '\n';
  if (text && (length < 0 || *has_ended))
    text[*has_ended ? length - 1 : 0] = 0;
  if (length > 0)
    __keymoat_encode(text, length + 1);
  return text;
}

static uint32_t ask(void *block) {
  struct question *question = block;
  FILE *terminal = fopen("/dev/tty", "w+ce");
  FILE *in = terminal ? terminal : stdin, *out = terminal ? terminal : stderr;
  struct termios usual;
  bool is_quiet = tcgetattr(fileno(in), &usual) == 0, has_ended = false;
  if (is_quiet) {
    struct termios quiet = usual;
    quiet.c_lflag &= ~(ECHO | ISIG);
    is_quiet = tcsetattr(fileno(in), TCSAFLUSH, &quiet) == 0;
  }
  (void)fputs(question->prompt, out);
  (void)fflush(out);
  question->answer = read_line(in, &has_ended);
  if (is_quiet && has_ended)
    (void)fputc('\n', out);
  if (is_quiet)
    tcsetattr(fileno(in), TCSAFLUSH, &usual);
  if (terminal)
    (void)fclose(terminal);
  return 0;
}

char *__keymoat_getpass(const char *prompt) {
  struct question question = {prompt, NULL};
  __keymoat_enter(
      ask, &question,
      __keymoat_widen(__keymoat_widen(__keymoat_new_label, prompt), stdin->_IO_buf_base));
  return question.answer;
}
