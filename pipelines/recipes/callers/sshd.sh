#!/bin/sh
# Usage: sshd.sh PREFIX HOST_KEY
# Starts the sshd of PREFIX with this host key, and logs in over loopback with a throw-away key. The
# server gets namespaces of its own, so it sees neither the machine's accounts nor its network, and
# ends when this does.
set -eu
if [ $$ != 1 ]; then
  # The server changes its user, so anyone but root needs a range in /etc/subuid.
  [ "$(id -u)" = 0 ] || users='--map-auto --map-root-user'
  # shellcheck disable=SC2086  # two words or none
  exec unshare ${users:-} --mount --net --pid --kill-child --mount-proc sh "$0" "$@"
fi
key=$(realpath "$2")
ip link set lo up
mount -t tmpfs -o mode=755 none /var
mkdir /var/empty /var/login && cd /var/login
printf '%s\n' root:x:0:0::/var/login:/bin/sh sshd:x:1:1::/var/empty:/bin/false >passwd
echo 'root:*:::::::' >shadow
mount --bind passwd /etc/passwd && mount --bind shadow /etc/shadow
"$1/bin/ssh-keygen" -q -t ed25519 -N '' -f user
"$1/sbin/sshd" -e -f /dev/null -h "$key" -o ListenAddress=127.0.0.1 -o PidFile=/var/login/pid \
  -o AuthorizedKeysFile=/var/login/user.pub -o SshdAuthPath="$1/libexec/sshd-auth" \
  -o SshdSessionPath="$1/libexec/sshd-session" -o LoginGraceTime=0
"$1/bin/ssh" -F none -i user -o StrictHostKeyChecking=no -o UserKnownHostsFile=known \
  -o ConnectionAttempts=60 -o BatchMode=yes 127.0.0.1 echo hello | grep hello
