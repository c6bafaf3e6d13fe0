// Usage: domains KEY_FILE load|copy|string. Code that has the session key reads where a peer says:
// first that key, and then the master key, which is in another domain.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SIZE = 16 };

static unsigned char echo[SIZE + 1];

__attribute__((noinline)) static void serve(const unsigned char *session, const char *from,
                                            char way) {
#pragma tainter publictag(echo)
  from += session[SIZE]; // It is 0, but brings the read into the session's gate.
  if (way == 'l')
    echo[0] = *from;
  else if (way == 'c')
    memcpy(echo, from, SIZE - session[SIZE]);
  else
    strncpy((char *)echo, from, SIZE - session[SIZE]);
}

static const char *from_a_peer(const void *address) {
  int connection[2];
  char request[32] = {0};
  if (pipe(connection) || dprintf(connection[1], "%lx", (unsigned long)address) < 0 ||
      read(connection[0], request, sizeof request - 1) <= 0)
    exit(1);
  return (const char *)strtoul(request, NULL, 16); // NOLINT(performance-no-int-to-ptr)
}

int main(int argc, char **argv) {
  unsigned char *master = malloc(SIZE), *session = calloc(1, SIZE + 1);
#pragma tainter cryptotag(master, long_term)
#pragma tainter cryptotag(session, per_connection)
  if (argc != 3 || read(open(argv[1], O_RDONLY), master, SIZE) != SIZE)
    exit(1);
  serve(session, from_a_peer(session), *argv[2]);
  dprintf(STDOUT_FILENO, "own\n");
  serve(session, from_a_peer(master), *argv[2]);
  printf("%d\n", echo[0]);
  exit(0);
}
