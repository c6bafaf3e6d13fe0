"""Usage: login.py vsftpd|smtpd PREFIX PASSWORD_FILE sha512|yescrypt

Starts the server of PREFIX with one throw-away account, and logs in over loopback: with a wrong
password, then with the right one. Prints the account's hash. The server gets namespaces of its own,
so it sees neither the machine's accounts nor its network, and ends when this does.
"""

import ctypes
import ftplib
import os
import smtplib
import socket
import ssl
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HOST, USER = "127.0.0.1", "guest"
ACCOUNTS = {"root": 0, "nobody": 1, "_smtpd": 2, "_smtpq": 3, USER: 4}
# Each at its default cost. yescrypt's maps 16 MiB to work in.
SETTINGS = {"sha512": b"$6$keymoat", "yescrypt": b"$y$j9T$keymoat."}
HAS_KEYS = ctypes.CDLL(None).pkey_alloc(0, 0) >= 0


def run(command: str) -> None:
    subprocess.run(command.split(), stdout=subprocess.DEVNULL, check=True)


def hash_of(password: str, method: str) -> str:
    """By the machine's own libcrypt."""
    crypt = ctypes.CDLL("libcrypt.so.1").crypt
    crypt.restype = ctypes.c_char_p
    return str(crypt(password.encode(), SETTINGS[method]), "ascii")


def write(name: str, *lines: str) -> None:
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def move_in(hashed: str) -> None:
    """The current folder is then an empty /var/login, which has this namespace's accounts."""
    run("ip link set lo up")
    run("mount -t tmpfs -o mode=755 none /var")
    for name in "login", "empty", "run", "spool", "mail":
        Path("/var", name).mkdir()
    os.chdir("/var/login")
    write("passwd", *(f"{name}:x:{n}:{n}::/var/empty:/bin/sh" for name, n in ACCOUNTS.items()))
    write("group", *(f"{name}:x:{n}:" for name, n in ACCOUNTS.items()))
    write("shadow", f"{USER}:{hashed}:::::::")
    for name in "passwd", "group", "shadow":
        run(f"mount --bind {name} /etc/{name}")


def vsftpd(program: Path, _hashed: str) -> tuple[list[str], int]:
    settings = ["listen=YES", f"listen_address={HOST}", "local_enable=YES", "anonymous_enable=NO"]
    settings += ["check_shell=NO", "secure_chroot_dir=/var/empty", "delay_failed_login=0"]
    # Its seccomp filter forbids the system calls of the mprotect back end.
    uses_keys = HAS_KEYS and os.environ.get("KEYMOAT_BACKEND", "pkey") == "pkey"
    write("server.conf", *settings, f"seccomp_sandbox={'YES' if uses_keys else 'NO'}")
    return [str(program), "server.conf"], 21


def smtpd(program: Path, hashed: str) -> tuple[list[str], int]:
    """It takes a password over TLS only."""
    run("openssl genpkey -quiet -algorithm RSA -out key.pem")
    run("openssl req -x509 -key key.pem -subj /CN=localhost -out certificate.pem")
    write("accounts", f"{USER} {hashed}")
    write(
        "server.conf",
        'pki test cert "/var/login/certificate.pem"',
        'pki test key "/var/login/key.pem"',
        'table accounts "file:/var/login/accounts"',
        f'listen on {HOST} port 25 tls pki test auth <accounts> hostname "localhost"',
        'action "keep" mbox',
        'match from any for local action "keep"',
    )
    return [str(program), "-d", "-f", "/var/login/server.conf"], 25


def ftp_accepts(password: str) -> bool:
    with ftplib.FTP(HOST, timeout=100) as client:
        try:
            client.login(USER, password)
        except ftplib.error_perm:
            return False
        return client.pwd() == "/var/empty"


def smtp_accepts(password: str) -> bool:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.load_verify_locations("certificate.pem")
    with smtplib.SMTP(HOST, local_hostname="localhost", timeout=100) as client:
        client.starttls(context=context)
        try:
            client.login(USER, password)
        except smtplib.SMTPAuthenticationError:
            return False
        return not client.sendmail("guest@localhost", "guest@localhost", "Subject: hello\n\nhi\n")


def wait_for(port: int, server: "subprocess.Popen[bytes]") -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                probe.recv(1024)
                return
        time.sleep(0.05)
    sys.exit("error: the server did not start")


def log_in(name: str, prefix: Path, password: str, method: str) -> None:
    accepts: Callable[[str], bool]
    configure, accepts = {"vsftpd": (vsftpd, ftp_accepts), "smtpd": (smtpd, smtp_accepts)}[name]
    hashed = hash_of(password, method)
    move_in(hashed)
    command, port = configure(prefix / "sbin" / name, hashed)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr) as server:
        try:
            wait_for(port, server)
            if accepts("not the password") or not accepts(password):
                sys.exit("error: the server gave the wrong verdict")
        finally:
            server.terminate()
    print(hashed)


if __name__ == "__main__":
    if len(sys.argv) != 5 or sys.argv[1] not in ("vsftpd", "smtpd") or sys.argv[4] not in SETTINGS:
        sys.exit(__doc__)
    if os.getpid() != 1:
        # The servers change their user, so anyone but root needs a range in /etc/subuid.
        users = ["--map-auto", "--map-root-user"] if os.geteuid() else []
        spaces = ["--mount", "--net", "--pid", "--kill-child", "--mount-proc"]
        os.execvp("unshare", ["unshare", *users, *spaces, sys.executable, *sys.argv])
    _, name, prefix, file, method = sys.argv
    log_in(name, Path(prefix).resolve(), Path(file).read_text("utf-8").strip(), method)
