#!/bin/sh
# Usage: ssh_keys.sh PREFIX
# Makes the throw-away keys rsa, ecdsa and ed25519 in the current folder, in OpenSSH's format.
# KIND.secret has each in a form that `keymoat verify` can search for.
set -eu
rm -f rsa ecdsa ed25519
for kind in rsa ecdsa; do
  "$1/bin/ssh" -Q key | grep -q $kind || continue  # These need OpenSSL.
  "$1/bin/ssh-keygen" -q -t $kind -m PKCS8 -N '' -f $kind
  cp $kind $kind.secret
  "$1/bin/ssh-keygen" -q -p -P '' -N '' -f $kind
done
"$1/bin/ssh-keygen" -q -t ed25519 -N '' -f ed25519
sed '1d;$d' ed25519 | base64 -d | tail -c +162 | head -c 32 >ed25519.secret
