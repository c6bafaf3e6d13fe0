// The same bugs inside libssl. `run --in-libssl` has its record layer call this, in a scratch copy.
#include "planted.h"

static int process_heartbeat(SSL_CONNECTION *s, const TLS_RECORD *record) {
  size_t length = 0;
  char *reply = answer_heartbeat(record->data + record->off, record->length, &length);
  for (size_t sent = 0, part = 0; reply && sent < length; sent += part)
    if (!BIO_write_ex(s->wbio, reply + sent, length - sent, &part))
      break;
  (void)BIO_flush(s->wbio);
  free(reply);
  s->rwstate = SSL_NOTHING;
  return -1;
}
