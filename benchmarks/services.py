"""The servers of the recipes, each with one kind of request. The time is the server's own."""

import base64
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from keymoat.support import layout
from subjects import Setting, Subject, cpu_nanoseconds, peak_kib_of
from support import tls

CALLERS = layout.RECIPES / "callers"
PASSWORD = "throw-away"
WARM_UP_REQUESTS = 50
_PATIENCE = 60
_SIGN_REQUEST, _SIGNATURE = 13, 14

Request = Callable[[], object]
# Gives the server's command, and the means to connect to it and make a request.
Service = Callable[[Setting], tuple[list[object], Callable[[], Request]]]


def _run(setting: Setting, *command: object) -> None:
    subprocess.run(list(map(str, command)), cwd=setting.folder, capture_output=True, check=True)


def _local(setting: Setting) -> socket.socket:
    peer = socket.socket(socket.AF_UNIX)
    try:
        peer.connect(str(setting.folder / "check.socket"))
    except OSError:
        peer.close()
        raise
    return peer


def _exchange(peer: socket.socket, request: bytes, expected: bytes) -> None:
    peer.sendall(request)
    answer = b""
    while expected not in answer:
        if not (more := peer.recv(1 << 16)):
            raise RuntimeError(f"the server answered {answer!r}")
        answer += more


def ssh_agent(setting: Setting) -> tuple[list[object], Callable[[], Request]]:
    """An Ed25519 signature. The agent decrypts its shielded key for each."""
    programs, key = setting.plain / "bin", setting.folder / "key"
    _run(setting, programs / "ssh-keygen", "-t", "ed25519", "-N", "", "-f", key)
    public = base64.b64decode(key.with_suffix(".pub").read_bytes().split()[1])
    body = bytes([_SIGN_REQUEST]) + struct.pack(">I", len(public)) + public + bytes(8)

    def connect() -> Request:
        peer = _local(setting)
        _run(setting, "env", "SSH_AUTH_SOCK=check.socket", programs / "ssh-add", key)
        answer = bytes([_SIGNATURE]) + struct.pack(">II", 83, 11) + b"ssh-ed25519"
        return lambda: _exchange(peer, struct.pack(">I", len(body)) + body, answer)

    return [setting.copy / "bin/ssh-agent", "-D", "-a", "check.socket"], connect


def _with_password(setting: Setting, name: str) -> list[object]:
    (setting.folder / "password").write_text(PASSWORD, encoding="utf-8")
    return [sys.executable, CALLERS / "passwords.py", "serve", name, "password", setting.copy]


def lighttpd(setting: Setting) -> tuple[list[object], Callable[[], Request]]:
    """A connection and one request for a small file, with a password."""
    token = base64.b64encode(f"guest:{PASSWORD}".encode())
    text = b"GET /password HTTP/1.0\r\nAuthorization: Basic %s\r\n\r\n" % token

    def request() -> None:
        with _local(setting) as peer:
            _exchange(peer, text, PASSWORD.encode())

    def connect() -> Request:
        request()
        return request

    return _with_password(setting, "lighttpd"), connect


def memcached(setting: Setting) -> tuple[list[object], Callable[[], Request]]:
    """A `get` of 100 bytes, on a connection that has logged in."""

    def connect() -> Request:
        peer, token = _local(setting), f"guest {PASSWORD}".encode()
        for value in token, bytes(100):
            _exchange(peer, b"set key 0 0 %d\r\n%s\r\n" % (len(value), value), b"STORED")
        return lambda: _exchange(peer, b"get key\r\n", b"END\r\n")

    return _with_password(setting, "memcached"), connect


def _over_tls(setting: Setting) -> tuple[int, Callable[[], Request]]:
    """A TLS 1.2 connection over P-256 with an RSA-2048 key, shared by all builds, and a request."""
    shared = setting.folder.parent
    if not (shared / "rsa.pem").exists():
        subprocess.run(["sh", CALLERS / "tls_keys.sh"], cwd=shared, check=True)
    for name in "rsa.pem", "rsa.crt":
        (setting.folder / name).symlink_to(shared / name)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    (setting.folder / "port").write_text(str(port), encoding="utf-8")
    context = tls.client(tls.VERSIONS[0])
    context.set_ecdh_curve("prime256v1")

    def request() -> None:
        with context.wrap_socket(socket.create_connection(("127.0.0.1", port))) as peer:
            _exchange(peer, b"GET / HTTP/1.0\r\n\r\n", b"200 OK")

    def connect() -> Request:
        request()
        return request

    return port, connect


def nginx(setting: Setting) -> tuple[list[object], Callable[[], Request]]:
    (setting.folder / "password").write_text(PASSWORD, encoding="utf-8")
    return ["sh", CALLERS / "nginx.sh", setting.copy, "rsa"], _over_tls(setting)[1]


def mbedtls(setting: Setting) -> tuple[list[object], Callable[[], Request]]:
    port, connect = _over_tls(setting)
    options = "server_addr=127.0.0.1", f"server_port={port}", "key_file=rsa.pem", "crt_file=rsa.crt"
    return [setting.copy / "bin/ssl_server2", *options], connect


def wolfssl(setting: Setting) -> tuple[list[object], Callable[[], Request]]:
    port, connect = _over_tls(setting)
    (setting.folder / "certs").symlink_to(setting.plain.parent / "work/source/certs")
    options = f"-d -g -i -x -v d -p {port} -k rsa.pem -c rsa.crt".split()
    return [setting.copy / "bin/wolfssl-server", *options], connect


def _gates_so_far(pid: int) -> int:
    """Few of these servers end by `exit`, so this reads the first page that the process shares."""
    rows = map(str.split, Path(f"/proc/{pid}/maps").read_text(encoding="utf-8").splitlines())
    shared = [(int(row[4]), row[0]) for row in rows if row[5:] == ["/dev/zero", "(deleted)"]]
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        memory.seek(int(min(shared)[1].partition("-")[0], 16))
        return int.from_bytes(memory.read(8), "little")


def _when_ready(connect: Callable[[], Request]) -> Request:
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        try:
            return connect()
        except (ConnectionRefusedError, FileNotFoundError):
            time.sleep(0.02)
    raise RuntimeError("the server did not start")


@contextmanager
def service(setting: Setting, prepare: Service) -> Iterator[Subject]:
    command, connect = prepare(setting)
    quietly = subprocess.DEVNULL
    with subprocess.Popen(
        list(map(str, command)),
        cwd=setting.folder,
        env=setting.environment,
        stdout=quietly,
        stderr=quietly,
    ) as process:
        try:
            request = _when_ready(connect)
            family = [process.pid, *tls.children_of(process.pid)]

            def sample(count: int) -> float:
                request()  # The caches have been filled by another build.
                before = cpu_nanoseconds(family)
                for _ in range(count):
                    request()
                return cpu_nanoseconds(family) - before

            yield Subject(
                sample, lambda: max(map(peak_kib_of, family)), lambda _: sample(WARM_UP_REQUESTS), 2
            )
            if setting.backend == "count" and setting.prefix.name != "plain":
                line = f"keymoat: {_gates_so_far(process.pid)} gates\n"
                (setting.folder / "service.log").write_text(line, encoding="utf-8")
        finally:
            process.terminate()
