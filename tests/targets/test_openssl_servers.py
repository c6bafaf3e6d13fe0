"""The programs that run on the hardened OpenSSL unchanged, and the bugs that are planted in it."""

import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import pytest

from support import tls
from support.openssl import BACKEND, CALLERS, FLAVOURS, HOURS, build_callers, make_key, tool
from support.tools import ROOT, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

KINDS = {"rsa": "rsa:2048", "ecdsa": "ec -pkeyopt group:P-256", "ml-dsa": "ML-DSA-65"}


@pytest.fixture(autouse=True)
def _backend(monkeypatch):
    monkeypatch.setenv("KEYMOAT_BACKEND", BACKEND)


@pytest.fixture
def on_new_client(openssl, monkeypatch):
    """Calls a function in a Python whose `ssl` knows ML-DSA and ML-KEM."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(openssl / "plain" / "lib"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield lambda *call: pool.submit(*call).result()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["nginx", "apache", "haproxy"])
def test_a_server_keeps_no_secret_readable(openssl, name, kind, site, on_new_client):
    # TLS 1.2 has no ML-DSA.
    versions = tls.VERSIONS[kind == "ml-dsa" :]
    connections = 10_000 if (kind, BACKEND) == ("rsa", "pkey") else 100
    found = {}
    for flavour, load in zip(FLAVOURS, (0, connections), strict=True):
        (site / flavour).mkdir()
        make_key(openssl, KINDS[kind], site / flavour)
        arguments = name, openssl / flavour, site / flavour, versions, load
        found[flavour] = on_new_client(tls.readable_at_each_moment, *arguments)
    assert all("key.pem" in secrets for secrets in found["plain"].values())
    assert all(len(found["plain"][f"{version.name} open"]) > 2 for version in versions)
    assert {moment: secrets for moment, secrets in found["hardened"].items() if secrets} == {}
    log = (site / "hardened" / "error.log").read_text()
    # The limit of locked memory is the machine's.
    trouble = r"keymoat: (?!cannot lock)|\b(error|crit|alert|emerg|ALERT)\]|signal \w+ \(11"
    assert not re.search(trouble, log), log


@contextmanager
def waiting(command, folder, **variables):
    """Gives a program and its first line. It then waits for its input to end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables, **pipes) as process:
        yield process, process.stdout.readline().strip()
    assert process.returncode == 0


def test_quic_keeps_no_secret_readable(openssl, probe, tmp_path):
    key, found = make_key(openssl, KINDS["ml-dsa"], tmp_path), []
    for program in build_callers("quic", openssl, probe, tmp_path):
        with waiting([program, "both.pem", "log"], tmp_path) as (process, group):
            assert group == "X25519MLKEM768"
            secrets = tls.secrets_of(tmp_path / "log", [], tmp_path)
            found.append(tls.readable_in(process.pid, [key, *secrets]))
    plain, hardened = found
    assert {"key.pem", "quic_key", "quic_hp", "quic_ku"} <= {
        name if name == "key.pem" else name.split(".")[-2] for name in plain
    }
    assert hardened == set()


def test_python_keeps_no_secret_readable(openssl, tmp_path):
    key, said, found = make_key(openssl, KINDS["ecdsa"], tmp_path), [], []
    tool(openssl, "pkey -in key.pem -aes256 -passout pass:test -out locked.pem", tmp_path)
    for flavour in FLAVOURS:
        command, libraries = (
            [sys.executable, "-I", CALLERS / "handshake.py"],
            openssl / flavour / "lib",
        )
        with waiting(command, tmp_path, LD_LIBRARY_PATH=str(libraries)) as (process, line):
            said.append(line)
            found.append(tls.readable_in(process.pid, [key]))
    assert said[0].startswith("OpenSSL 3.5.")
    assert said[1] == said[0]
    assert found == [{"key.pem"}, set()]


@pytest.mark.parametrize("flags", [[], ["--in-libssl"]], ids=["server", "libssl"])
def test_planted_bugs_give_the_key_away_only_when_plain(openssl, flags):
    shown = run(ROOT / "examples/heartbleed/run", *flags, timeout=HOURS).stdout
    assert re.findall("RECOVERED|nothing of", shown) == ["RECOVERED"] * 2 + ["nothing of"] * 2
