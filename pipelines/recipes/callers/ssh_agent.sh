#!/bin/sh
# Usage: ssh_agent.sh PREFIX KEY_FILE
# Gives a key to the agent at check.socket, has it sign twice, and takes the key back.
set -eu
export SSH_AUTH_SOCK=check.socket
"$1/bin/ssh-add" -q "$2"
"$1/bin/ssh-add" -T "$2.pub" "$2.pub"
"$1/bin/ssh-add" -q -d "$2"
