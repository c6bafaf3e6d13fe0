#!/bin/sh
# Usage: minisign.sh PREFIX SEED_FILE
# Signs README.md with an unencrypted key that has this seed. Leaves the signatures in `signatures`,
# in base64 and decoded.
set -eu

{
  echo 'untrusted comment: a throw-away key'
  { printf 'Ed\0\0B2' && head -c 56 /dev/zero && cat "$2" && head -c 64 /dev/zero; } | base64 -w0
  echo
} >seed.key
"$1/bin/minisign" -S -s seed.key -m README.md -t same -x seed.sig
{ cat seed.sig && sed -n '2p;4p' seed.sig | base64 -d; } >signatures
