"""The example servers, a TLS client for them, and the secrets of its connections."""

import hmac
import os
import re
import signal
import socket
import ssl
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from .tools import KEYMOAT, ROOT, run

VERSIONS = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
REQUEST = b"GET /index.html HTTP/1.1\r\nHost: localhost\r\n\r\n"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def children_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


def readable_in(pid, secrets):
    return found_by_verify(secrets, f"--pid={pid}")


def found_by_verify(secrets, *where):
    """The secrets, by file name, of which it finds a piece."""
    flags = [f"--secret={path}" for path in secrets]
    done = run(KEYMOAT, "verify", "--full", *where, *flags, check=False)
    found = {path.name for path in secrets if str(path) in done.stdout}
    assert done.returncode == (3 if found else 0), done.stdout + done.stderr
    return found


class Server:
    def __init__(self, name, process, folder, port):
        self.process, self.folder, self.port = process, folder, port
        self.size, self._reloader = (1, signal.SIGUSR2) if name == "haproxy" else (2, signal.SIGHUP)

    def workers(self):
        assert self.process.poll() is None, (self.folder / "error.log").read_text()
        return set(children_of(self.process.pid))

    def reload(self):
        old = self.workers()
        self.process.send_signal(self._reloader)
        wait_until(lambda: (now := self.workers()) and not now & old)

    def readable(self, secrets):
        pids = self.process.pid, *self.workers()
        return set().union(*(readable_in(pid, secrets) for pid in pids))


@contextmanager
def serving(name, prefix, folder, variables=(), launcher=()):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    command = [*launcher, ROOT / "examples/servers/serve", name, prefix, folder, str(port)]
    environment = os.environ | dict(variables)
    process = subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, start_new_session=True
    )
    try:
        server = Server(name, process, folder, port)
        wait_until(lambda: (folder / "server.pid").exists() or process.poll() is not None)
        wait_until(lambda: len(server.workers()) >= server.size)
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def client(version, key_log=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.minimum_version = context.maximum_version = version
    context.keylog_filename = key_log
    return context


def fetch_page(context, port, session=None):
    """Leaves the connection open."""
    plain = socket.create_connection(("127.0.0.1", port), timeout=60)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return fetch_over(plain, context, session)


def fetch_over(plain, context, session=None):
    connection = context.wrap_socket(plain, session=session)
    connection.sendall(REQUEST)
    reply = b""
    while not reply.endswith(b"hello\n"):
        part = connection.recv(4096)
        assert part, reply
        reply += part
    assert reply.startswith(b"HTTP/1.1 200")
    return connection


def _expand(secret, label, size):
    digest = {32: hashes.SHA256, 48: hashes.SHA384}[len(secret)]()
    info = size.to_bytes(2, "big") + bytes([6 + len(label)]) + b"tls13 " + label + b"\0"
    return HKDFExpand(digest, size, info).derive(secret)


def _key_block(master, client_random, server_random):
    seed = b"key expansion" + server_random + client_random
    return hmac.digest(master, hmac.digest(master, seed, "sha256") + seed, "sha256")


def secrets_of(key_log, server_randoms, folder):
    """Files with what the client has logged, and with the traffic keys that follow from it."""
    secrets = {}
    for label, client_random, digits in re.findall(r"(?m)^(\w+) (\w+) (\w+)$", key_log.read_text()):
        name, secret = f"{label}.{client_random[:8]}", bytes.fromhex(digits)
        secrets[name] = secret
        if label == "CLIENT_RANDOM":
            for number, random in enumerate(server_randoms):
                block = _key_block(secret, bytes.fromhex(client_random), random)
                secrets[f"{name}.keys{number}"] = block
        elif "TRAFFIC" in label:
            sizes = dict.fromkeys(["key", "quic key", "quic hp"], 32 if len(secret) == 48 else 16)
            sizes |= dict.fromkeys(["finished", "quic ku"], len(secret))
            for use, size in sizes.items():
                secrets[f"{name}.{use.replace(' ', '_')}"] = _expand(secret, use.encode(), size)
    for name, secret in secrets.items():
        (folder / f"{name}.hex").write_text(secret.hex())
    return [folder / f"{name}.hex" for name in secrets]


def note_server_randoms(context):
    """Returns a list that grows with each ServerHello."""
    randoms = []

    def on_message(_connection, direction, _version, content, kind, data):
        if (direction, content, kind) == ("read", 22, 2):
            randoms.append(data[6:38])

    context._msg_callback = on_message
    return randoms


def _readable_around_connections(server, versions):
    key = server.folder / "key.pem"
    found = {"idle": server.readable([key])}
    for version in versions:
        log = server.folder / f"{version.name}.log"
        context = client(version, log)
        randoms = note_server_randoms(context)
        with (
            fetch_page(context, server.port) as first,
            fetch_page(context, server.port, first.session) as resumed,
        ):
            assert resumed.session_reused
            assert first.cipher()[0].endswith(("-AES128-GCM-SHA256", "TLS_AES_256_GCM_SHA384"))
            secrets = [key, *secrets_of(log, randoms, server.folder)]
            found[f"{version.name} open"] = server.readable(secrets)
        found[f"{version.name} closed"] = server.readable(secrets)
    return found


def readable_at_each_moment(name, prefix, folder, versions, load):
    """Before, during and after a connection; and again after `load` more, with a reload halfway."""
    with serving(name, prefix, folder) as server:
        found = _readable_around_connections(server, versions)
        contexts, workers = [client(version) for version in versions], server.workers()
        for number in range(load):
            fetch_page(contexts[number % len(contexts)], server.port).close()
            if number == load // 2:
                assert workers <= server.workers()
                server.reload()
        later = _readable_around_connections(server, versions) if load else {}
    return found | {f"{moment}, later": secrets for moment, secrets in later.items()}
