"""Usage: add.py SOCKET KEY_FILE. Gives the agent a key."""

import socket
import sys
from pathlib import Path

with socket.socket(socket.AF_UNIX) as agent:
    agent.connect(sys.argv[1])
    agent.sendall((b"k" + Path(sys.argv[2]).read_bytes()).ljust(64, b"\0"))
    agent.recv(1)
