// Usage: server KEY CERTIFICATE
// A TLS server on loopback that answers one heartbeat on each connection. It prints its port.

#include "planted.h"

#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <signal.h>
#include <unistd.h>

enum { REQUEST_SIZE = 4096, ROOM_FOR_RECORDS = 100000 };

static void serve(SSL *tls, int client, unsigned char *request) {
  size_t size = 0, length = 0;
  if (!SSL_set_fd(tls, client) || SSL_accept(tls) != 1 ||
      !SSL_read_ex(tls, request, REQUEST_SIZE, &size))
    return;
  char *reply = answer_heartbeat(request, size, &length);
  if (reply)
    SSL_write_ex(tls, reply, length, &size);
  free(reply);
  SSL_shutdown(tls);
}

int main(int count, char **arguments) {
  // As in a real server, some buffers lie below the key on the heap.
  static unsigned char *request, *volatile room;
  room = malloc(ROOM_FOR_RECORDS);
  SSL *tls = SSL_new(SSL_CTX_new(TLS_server_method()));
  request = malloc(REQUEST_SIZE);
  if (count != 3 || !tls || !request ||
      !SSL_use_certificate_file(tls, arguments[2], SSL_FILETYPE_PEM) ||
      !SSL_use_PrivateKey_file(tls, arguments[1], SSL_FILETYPE_PEM)) {
    ERR_print_errors_fp(stderr);
    return 1;
  }
  free(room);

  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) || listen(listener, 16) ||
      getsockname(listener, (struct sockaddr *)&address, &size) ||
      dprintf(STDOUT_FILENO, "%d\n", ntohs(address.sin_port)) < 0 ||
      signal(SIGCHLD, SIG_IGN) == SIG_ERR) {
    perror("server");
    return 1;
  }

  // A child for each connection, so a fault costs the client nothing but that one reply.
  for (int client = 0; (client = accept(listener, NULL, NULL)) >= 0; close(client))
    if (fork() == 0) {
      serve(tls, client, request);
      _exit(0);
    }
}
