// Usage: server SOCKET. Keeps the key that each client sends, and never ends.
#include <sys/socket.h>
#include <sys/un.h>

#include "case.h"

uint8_t key[KEY_SIZE];

int main(int argc, char **argv) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  unlink(argv[1]);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1))
    return 1;
  for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
    uint8_t request[KEY_SIZE];
#pragma tainter cryptotag(key)
    if (recv(peer, request, sizeof request, MSG_WAITALL) == sizeof request)
      memcpy(key, request, sizeof key);
    explicit_bzero(request, sizeof request);
  }
}
