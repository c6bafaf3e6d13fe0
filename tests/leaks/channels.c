// The key goes through a pipe and a pair of sockets. Another pipe carries nothing secret.
#include "case.h"

#include <sys/socket.h>
#include <sys/uio.h>

struct link {
  int in, out;
};

static int relay(const struct link *link, const void *from, void *to) {
  return write(link->in, from, KEY_SIZE) != KEY_SIZE || read(link->out, to, KEY_SIZE) != KEY_SIZE;
}

int main(int argc, char **argv) {
  uint8_t key[KEY_SIZE];
#pragma tainter cryptotag(key)
  uint8_t piped[KEY_SIZE];    // expect: secret
  uint8_t received[KEY_SIZE]; // expect: secret
  char greeting[KEY_SIZE];    // expect: public
  load(argv[1], key, sizeof key);
  int first[2], second[2], third[2];
  if (pipe(first) || socketpair(AF_UNIX, SOCK_DGRAM, 0, second) || pipe(third))
    return 1;
  const struct link secret = {first[1], dup(first[0])}, plain = {third[1], third[0]};
  const struct iovec parts[] = {{piped, 8}, {piped + 8, KEY_SIZE - 8}};
  if (relay(&secret, key, piped) || relay(&plain, (char[KEY_SIZE]){"hello"}, greeting) ||
      writev(second[0], parts, 2) != KEY_SIZE || recv(second[1], received, KEY_SIZE, 0) != KEY_SIZE)
    return 1;
  return finish(argv[2], received);
}
