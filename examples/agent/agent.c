// Usage: agent SOCKET. Stores the key that a client sends, and echoes any other request.
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static unsigned char key[32];

static void echo(int peer, const unsigned char *request) {
  send(peer, request + 2, request[1] % 32, 0);
}

int main(int argc, char **argv) {
#pragma tainter cryptotag(key)
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  const int listener = socket(AF_UNIX, SOCK_STREAM, 0);
  strncpy(address.sun_path, argc > 1 ? argv[1] : "socket", sizeof address.sun_path - 1);
  unlink(address.sun_path);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 1))
    return 1;
  for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer)) {
    unsigned char request[64];
    if (recv(peer, request, sizeof request, MSG_WAITALL) != sizeof request)
      continue;
    if (request[0] == 'k')
      memcpy(key, request + 1, sizeof key);
    else
      echo(peer, request);
  }
}
