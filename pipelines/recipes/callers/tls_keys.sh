#!/bin/sh
# Makes throw-away keys in the current folder: rsa.pem and ec.pem, each with a certificate. The file
# `port` gets a port of the loopback interface that is free now.
set -eu
openssl genpkey -quiet -algorithm RSA -out rsa.pem
openssl genpkey -quiet -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out ec.pem
for kind in rsa ec; do
  openssl req -x509 -key $kind.pem -subj /CN=localhost -out $kind.crt
done
python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])' >port
