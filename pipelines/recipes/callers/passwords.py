"""Usage: passwords.py serve|ask lighttpd|memcached PASSWORD_FILE [PREFIX]

`serve` becomes the server of PREFIX, on a socket in the current folder, with one throw-away account
that has this password. `ask` makes a request of it with a wrong password, and then with the right
one.
"""

import base64
import ctypes
import os
import socket
import sys
from pathlib import Path

USER, SOCKET, ACCOUNTS = "guest", "check.socket", "check.accounts"
# A socket's name must be short, and the folder's may not be.
LIGHTTPD = f"""
server.modules = ("mod_auth", "mod_authn_file")
server.bind = "/proc/self/cwd/{SOCKET}"
server.document-root = var.CWD
auth.backend = "plain"
auth.backend.plain.userfile = var.CWD + "/{ACCOUNTS}"
auth.require = ("" => ("method" => "basic", "realm" => "check", "require" => "valid-user"))
"""


def serve(name: str, password: str, prefix: str) -> None:
    Path(ACCOUNTS).write_text(f"{USER}:{password}\n", encoding="utf-8")
    Path(SOCKET).unlink(missing_ok=True)
    if name == "lighttpd":
        Path("check.conf").write_text(LIGHTTPD, encoding="utf-8")
        command = [f"{prefix}/sbin/lighttpd", "-D", "-f", "check.conf"]
    else:
        if ctypes.CDLL(None).pkey_alloc(0, 0) < 0:
            os.environ.setdefault("KEYMOAT_BACKEND", "mprotect")  # Or its threads are refused.
        command = [f"{prefix}/bin/memcached", "-u", "root", "-t", "1", "-s", SOCKET, "-Y", ACCOUNTS]
    os.execv(command[0], command)


def is_accepted(name: str, password: str) -> bool:
    if name == "lighttpd":
        token = base64.b64encode(f"{USER}:{password}".encode()).decode()
        request = f"GET /check.conf HTTP/1.0\r\nAuthorization: Basic {token}\r\n\r\n"
    else:
        token = f"{USER} {password}"
        request = f"set login 0 0 {len(token)}\r\n{token}\r\nset a 0 0 1\r\nb\r\nget a\r\nquit\r\n"
    with socket.socket(socket.AF_UNIX) as peer:
        peer.settimeout(100)
        peer.connect(SOCKET)
        peer.sendall(request.encode())
        return peer.makefile("rb").readline().startswith((b"HTTP/1.0 200", b"STORED"))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", "lighttpd" | "memcached" as name, file, prefix]:
            serve(name, Path(file).read_text("utf-8").strip(), prefix)
        case ["ask", "lighttpd" | "memcached" as name, file]:
            right = Path(file).read_text("utf-8").strip()
            if is_accepted(name, "not-the-password") or not is_accepted(name, right):
                sys.exit("error: the server gave the wrong verdict")
        case _:
            sys.exit(__doc__)
