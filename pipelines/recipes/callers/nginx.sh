#!/bin/sh
# Usage: nginx.sh PREFIX KIND [TICKET_KEY]
# Becomes the nginx of PREFIX, with the key KIND.pem of tls_keys.sh encrypted under the file
# `password`. Sessions go to the shared cache, or into tickets under the given key.
set -eu
openssl pkey -in "$2.pem" -aes128 -passout file:password -out locked.pem
tickets=${3:+"ssl_session_ticket_key \"$3\";"}
cat >check.conf <<END
daemon off;
pid check.pid;
error_log stderr;
$([ "$(id -u)" != 0 ] || echo 'user root;')
events {}
http {
  access_log off;
  ssl_password_file password;
  ssl_session_cache shared:sessions:1m;
  ${tickets:-ssl_session_tickets off;}
  ssl_certificate $2.crt;
  # With a variable in the name, the workers keep the password, and load the key for each handshake.
  map \$ssl_server_name \$key { default locked.pem; }
  server {
    listen 127.0.0.1:$(cat port) ssl;
    ssl_certificate_key locked.pem;
    return 200 hello;
  }
  server {
    listen 127.0.0.1:$(cat port) ssl;
    server_name late;
    ssl_certificate_key \$key;
    return 200 hello;
  }
}
END
exec "$1/sbin/nginx" -p "$PWD" -c check.conf -e stderr
