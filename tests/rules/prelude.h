// What the calls in calls.toml may use. Each has a function and variables of its own.
#pragma once

#include <arpa/inet.h>
#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <error.h>
#include <fts.h>
#include <getopt.h>
#include <glob.h>
#include <grp.h>
#include <inttypes.h>
#include <keymoat.h>
#include <libintl.h>
#include <locale.h>
#include <malloc.h>
#include <net/if.h>
#include <netdb.h>
#include <pwd.h>
#include <regex.h>
#include <resolv.h>
#include <sched.h>
#include <shadow.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <syslog.h>
#include <termios.h>
#include <time.h>
#include <utime.h>
#include <utmpx.h>
#include <wchar.h>

#include "case.h"

char *dirname(char *); // <libgen.h> would rename `basename`.

// glibc declares these only for _FORTIFY_SOURCE, and then hides them behind inline functions.
typedef void *checked_copy(void *, const void *, size_t, size_t);
typedef char *checked_string_copy(char *, const char *, size_t);
checked_copy __memcpy_chk, __memmove_chk, __mempcpy_chk, __strncpy_chk, __stpncpy_chk, __strncat_chk;
checked_string_copy __strcpy_chk, __stpcpy_chk, __strcat_chk;
void *__memset_chk(void *, int, size_t, size_t);
void __explicit_bzero_chk(void *, size_t, size_t);
char *__realpath_chk(const char *, char *, size_t);
int __open_2(const char *, int);
ssize_t __read_chk(int, void *, size_t, size_t);
ssize_t __pread_chk(int, void *, size_t, off_t, size_t);
ssize_t __recv_chk(int, void *, size_t, size_t, int);
ssize_t __recvfrom_chk(int, void *, size_t, size_t, int, void *, socklen_t *);
char *__fgets_chk(char *, size_t, int, FILE *);
size_t __fread_chk(void *, size_t, size_t, size_t, FILE *);
int __printf_chk(int, const char *, ...), __vprintf_chk(int, const char *, va_list);
int __fprintf_chk(FILE *, int, const char *, ...),
    __vfprintf_chk(FILE *, int, const char *, va_list);
int __dprintf_chk(int, int, const char *, ...), __vdprintf_chk(int, int, const char *, va_list);
int __asprintf_chk(char **, int, const char *, ...);
int __vasprintf_chk(char **, int, const char *, va_list);
int __sprintf_chk(char *, int, size_t, const char *, ...);
int __vsprintf_chk(char *, int, size_t, const char *, va_list);
int __snprintf_chk(char *, size_t, int, size_t, const char *, ...);
int __vsnprintf_chk(char *, size_t, int, size_t, const char *, va_list);

// `large` and the numbered arguments do not fit the buffers that libc has on its stack.
enum { ROOM = 256, LARGE = 8192 };
#define TEN(n)                                                                                     \
  "%" #n "0$c%" #n "1$c%" #n "2$c%" #n "3$c%" #n "4$c%" #n "5$c%" #n "6$c%" #n "7$c%" #n "8$c%" #n \
  "9$c"
#define NUMBERED "%1$c%2$c%3$c%4$c%5$c%6$c%7$c%8$c%9$c" TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)
#define FIVE(n) text[n], text[(n) + 1], text[(n) + 2], text[(n) + 3], text[(n) + 4]
#define NUMBERS                                                                                    \
  FIVE(0), FIVE(5), FIVE(10), FIVE(15), FIVE(20), FIVE(25), FIVE(30), FIVE(35), FIVE(40),          \
      FIVE(45), FIVE(50), FIVE(55)

static const char DIGITS[] = "0123456789abcdef";
static const char *key_path;
static char key[2 * KEY_SIZE + 1];
static locale_t locale;

#define KEY_FILE open(key_path, O_RDONLY)
#define KEY_STREAM fopen(key_path, "r")
#define NEW_PAGE mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define KEEP(value) (kept = (long)(value))
#define SECRET(buffer) ({ KEYMOAT_CRYPTOTAG(buffer) buffer; })

// The secret in several forms. `text` is the first of the arguments in `list`.
#define CASE(name, code)                                                                           \
  static void call_##name(char *text, ...) {                                                       \
    static char out[ROOM], other[ROOM], large[LARGE + 1], digits[9], address[16], path[ROOM];      \
    static char *pointer, *second;                                                                 \
    static size_t size;                                                                            \
    static long kept;                                                                              \
    const int number = (*text * 7 + text[1]) * 0x10101 + text[2] * 0x305;                          \
    for (int i = 0; i < LARGE; i++)                                                                \
      large[i] = text[i % 64];                                                                     \
    for (int i = 0; i < 8; i++)                                                                    \
      digits[i] = '1' + text[i] % 9, address[i] = i % 2 ? i < 7 ? '.' : 0 : digits[i];             \
    memcpy(mempcpy(path, "missing/", 8), text, 64);                                                \
    va_list list;                                                                                  \
    va_start(list, text);                                                                          \
    code;                                                                                          \
  }                                                                                                \
  static void case_##name(void) {                                                                  \
    static char text[ROOM];                                                                        \
    memcpy(text, key, sizeof key);                                                                 \
    call_##name(text, text);                                                                       \
  }

static inline int compare(const void *one, const void *other) {
  return *(const char *)one > *(const char *)other ? 1 : 0;
}

static inline int compare_with(const void *one, const void *other, void *unused) {
  return compare(one, other);
}

static inline ssize_t write_to_cookie(void *cookie, const char *data, size_t size) {
  memcpy(cookie, data, size);
  return (ssize_t)size;
}

static inline int key_socket(void) {
  int ends[2];
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  sendfile(ends[1], KEY_FILE, NULL, 64);
  return ends[0];
}

static inline int watching(void *pointer) {
  const int poller = epoll_create1(0);
  epoll_ctl(poller, EPOLL_CTL_ADD, eventfd(1, 0), &(struct epoll_event){EPOLLIN, {pointer}});
  return poller;
}

static inline void look_around(void) { checkpoint(); }

// For a call that ends the process. The child looks around as it exits.
static inline int in_child(void) {
  if (fork())
    return wait(NULL) < 0;
  return atexit(look_around) == 0;
}

// Nothing goes to the test, which would excuse a byte for being output.
static inline void set_up(const char *path) {
  KEYMOAT_CRYPTOTAG(key)
  load(key_path = path, key, 2 * KEY_SIZE);
  locale = newlocale(LC_ALL_MASK, "C.UTF-8", 0);
  setlocale(LC_ALL, "C.UTF-8");
  setsid();
  dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
  dup2(STDOUT_FILENO, STDERR_FILENO);
}
