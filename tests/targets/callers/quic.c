// An ordinary program on OpenSSL: both ends of a QUIC connection, with no network between them.
// Usage: quic KEY_AND_CERTIFICATE KEY_LOG. It prints a line, and waits for its input to end.
#include <netinet/in.h>
#include <openssl/err.h>
#include <openssl/quic.h>
#include <openssl/ssl.h>

#include "case.h"

enum { MOST_ROUNDS = 1000 };

static const unsigned char protocols[] = "\4test";
static int key_log;

static void need(int condition) {
  if (!condition) {
    ERR_print_errors_fp(stderr);
    exit(4);
  }
}

// The line goes straight to the kernel, so this program has no copy of it.
static void log_secret(const SSL *, const char *line) {
  need(write(key_log, line, strlen(line)) > 0 && write(key_log, "\n", 1) == 1);
}

static int agree(SSL *, const unsigned char **chosen, unsigned char *size, const unsigned char *,
                 unsigned, void *) {
  *chosen = protocols + 1, *size = protocols[0];
  return SSL_TLSEXT_ERR_OK;
}

static BIO_ADDR *attach(SSL *end, BIO *line, int port) {
  BIO_ADDR *address = BIO_ADDR_new();
  const struct in_addr loopback = {htonl(INADDR_LOOPBACK)};
  need(BIO_ADDR_rawmake(address, AF_INET, &loopback, sizeof loopback, htons(port)));
  need(BIO_dgram_set_caps(line, BIO_DGRAM_CAP_HANDLES_DST_ADDR | BIO_DGRAM_CAP_HANDLES_SRC_ADDR));
  need(BIO_dgram_set0_local_addr(line, address) == 1);
  SSL_set_bio(end, line, line);
  return address;
}

int main(int, char **argv) {
  key_log = open(argv[2], O_WRONLY | O_CREAT | O_TRUNC, 0600);
  SSL_CTX *servers = SSL_CTX_new(OSSL_QUIC_server_method());
  SSL_CTX *clients = SSL_CTX_new(OSSL_QUIC_client_method());
  need(SSL_CTX_use_certificate_chain_file(servers, argv[1]) &&
       SSL_CTX_use_PrivateKey_file(servers, argv[1], SSL_FILETYPE_PEM));
  SSL_CTX_set_alpn_select_cb(servers, agree, NULL);
  SSL_CTX_set_keylog_callback(clients, log_secret);

  SSL *listener = SSL_new_listener(servers, 0), *client = SSL_new(clients), *server = NULL;
  BIO *near = NULL, *far = NULL;
  need(BIO_new_bio_dgram_pair(&near, 0, &far, 0));
  attach(client, near, 1);
  need(SSL_set1_initial_peer_addr(client, attach(listener, far, 2)));
  need(SSL_set_alpn_protos(client, protocols, sizeof protocols - 1) == 0 && SSL_listen(listener));

  char text[] = "hello";
  for (int round = 0, is_sent = 0; !server || SSL_read(server, text, sizeof text) <= 0; round++) {
    need(round < MOST_ROUNDS);
    if (SSL_connect(client) == 1 && !is_sent)
      is_sent = SSL_write(client, text, sizeof text) > 0;
    SSL_handle_events(listener);
    server = server ? server : SSL_accept_connection(listener, SSL_ACCEPT_CONNECTION_NO_BLOCK);
    usleep(1000);
  }
  printf("%s\n", SSL_get0_group_name(client));
  fflush(stdout);
  return getchar() != EOF;
}
