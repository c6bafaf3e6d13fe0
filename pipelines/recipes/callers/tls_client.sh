#!/bin/sh
# Usage: tls_client.sh EXPECTED [S_CLIENT_OPTION]...
# Asks the server at the port in the file `port` for a page, over TLS 1.2 and 1.3, and offers each
# session again. Every answer must have the EXPECTED text.
set -eu
expected=$1
shift
for version in -tls1_2 -tls1_3; do
  rm -f session.pem
  for way in -sess_out -sess_in; do
    [ $way = -sess_out ] || [ -f session.pem ] || continue
    printf 'GET / HTTP/1.0\r\n\r\n' |
      openssl s_client -quiet -connect "127.0.0.1:$(cat port)" $version $way session.pem "$@" \
        >answer 2>&1 || true
    grep -qF "$expected" answer || { cat answer >&2 && exit 1; }
  done
done
