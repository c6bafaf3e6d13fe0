"""nginx from its recipe: what its shared session cache holds."""

import contextlib
import os
import socket
import subprocess

import pytest

from keymoat.support import layout
from support import tls
from support.openssl import BACKEND
from support.tools import hardened, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

CALLERS = layout.RECIPES / "callers"


def connect(context, port, session=None):
    """Returns the session, and whether it was resumed."""
    with context.wrap_socket(
        socket.create_connection(("127.0.0.1", port)), session=session
    ) as peer:
        peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert peer.makefile("rb").read().endswith(b"hello")
        return peer.session, peer.session_reused


def listens(port):
    with contextlib.suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


def readable_master_secrets(prefix, folder):
    folder.mkdir()
    run("sh", CALLERS / "tls_keys.sh", cwd=folder)
    (folder / "password").write_text("throw-away password\n")
    port = int((folder / "port").read_text())
    variables = os.environ | {"KEYMOAT_BACKEND": BACKEND}
    start = ["sh", CALLERS / "nginx.sh", prefix, "ec"]
    with subprocess.Popen(start, cwd=folder, env=variables) as server:
        try:
            tls.wait_until(lambda: listens(port))
            context = tls.client(tls.VERSIONS[0], str(folder / "key.log"))
            session, _ = connect(context, port)
            assert connect(context, port, session)[1], "the cache did not serve the session"
            secrets = tls.secrets_of(folder / "key.log", [], folder)
            workers = tls.children_of(server.pid)
            return set().union(*(tls.readable_in(pid, secrets) for pid in [server.pid, *workers]))
        finally:
            server.terminate()


def test_the_cache_has_no_readable_master_secret(tmp_path):
    out = hardened("nginx")
    assert readable_master_secrets(out / "plain", tmp_path / "plain")
    assert not readable_master_secrets(out / "hardened", tmp_path / "hardened")
