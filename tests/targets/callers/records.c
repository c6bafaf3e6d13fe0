// Usage: records KEY_AND_CERTIFICATE SUITE COUNT
// A client and a server in one process shake hands, and then each sends COUNT texts.
#include <openssl/ssl.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST = 1 << 17 };

static SSL *side(const char *file, const char *suite) {
  const int is_new = strncmp(suite, "TLS_", 4) == 0;
  SSL_CTX *context = SSL_CTX_new(TLS_method());
  if (!(is_new ? SSL_CTX_set_ciphersuites : SSL_CTX_set_cipher_list)(context, suite) ||
      !SSL_CTX_set_max_proto_version(context, is_new ? TLS1_3_VERSION : TLS1_2_VERSION) ||
      (file && (!SSL_CTX_use_certificate_file(context, file, SSL_FILETYPE_PEM) ||
                !SSL_CTX_use_PrivateKey_file(context, file, SSL_FILETYPE_PEM))))
    exit(2);
  return SSL_new(context);
}

// The longest texts take a path of their own, which encrypts several records at once.
static void send_text(SSL *from, SSL *to, int size) {
  static char text[LONGEST] = "a record", received[LONGEST];
  if (SSL_write(from, text, size) != size)
    exit(3);
  for (int at = 0, part = 0; at < size; at += part)
    if ((part = SSL_read(to, received + at, size - at)) <= 0)
      exit(4);
  if (memcmp(text, received, size) != 0)
    exit(5);
}

int main(int argc, char **argv) {
  SSL *server = side(argv[1], argv[2]), *client = side(NULL, argv[2]);
  BIO *near = NULL, *far = NULL;
  BIO_new_bio_pair(&near, 2 * LONGEST, &far, 2 * LONGEST);
  SSL_set_bio(server, near, near);
  SSL_set_bio(client, far, far);
  for (int turn = 0; turn < 3; turn++) {
    SSL_connect(client);
    SSL_accept(server);
  }
  send_text(server, client, 1);
  // The count of gates so far is reported when this child exits, and starts again.
  if (fork() == 0)
    exit(0);
  wait(NULL);
  for (int i = atoi(argv[3]); i > 0; i--) {
    send_text(client, server, i * 100);
    send_text(server, client, LONGEST / i);
  }
}
