"""What root, and an image of all RAM, can find in nginx on the hardened OpenSSL."""

import shutil
import threading
import time
from contextlib import contextmanager

import pytest

from keymoat.tracing.processes import Process, status_of
from support import tls
from support.machines import Guest, has_secret_memory
from support.openssl import BACKEND, make_key
from support.tools import PLAIN_CC, ROOT, SUPPORT, TESTS, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

IN_THE_GUEST = """
ip link set lo up
exec 4<>/dev/ttyS2
stty raw -echo <&4
"$0" -p "$PWD" -c server.conf -e error.log -g 'user root;' &
until [ -f server.pid ]; do sleep 1; done
busybox nc 127.0.0.1 8443 <&4 >&4 &
"""


@contextmanager
def connected(folder, version, connect):
    """Gives the files of the private key, and of the secrets of a connection that stays open."""
    log = folder / f"{version.name}.log"
    context = tls.client(version, log)
    randoms = tls.note_server_randoms(context)
    with connect(context):
        yield [folder / "key.pem", *tls.secrets_of(log, randoms, folder)]


@contextmanager
def serving(openssl, folder, seal, launcher=()):
    folder.mkdir()
    make_key(openssl, "rsa:2048", folder)
    variables = {"KEYMOAT_SEAL": seal, "KEYMOAT_BACKEND": BACKEND}
    with (
        tls.serving("nginx", openssl / "hardened", folder, variables, launcher) as server,
        connected(folder, tls.VERSIONS[0], lambda c: tls.fetch_page(c, server.port)) as older,
        connected(folder, tls.VERSIONS[1], lambda c: tls.fetch_page(c, server.port)) as newer,
    ):
        yield server, [*older, *newer[1:]]


def rest(server):
    pids = [server.process.pid, *server.workers()]
    tls.wait_until(lambda: all(status_of(pid, "Threads") == "1" for pid in pids))
    return pids


@contextmanager
def under_load(server):
    is_over = threading.Event()

    def load():
        context = tls.client(tls.VERSIONS[1])
        while not is_over.is_set():
            tls.fetch_page(context, server.port).close()

    thread = threading.Thread(target=load)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


def through_proc(pids, secrets, folder):
    """It does not stop them, so it has no registers."""
    with (folder / "memory").open("wb") as image:
        for process in map(Process, pids):
            mappings = [each for each in process.mappings() if not each.path.startswith("[v")]
            for used in process.used_memory(mappings):
                image.write(process.read(used.start, len(used)))
            process.close()
    return tls.found_by_verify(secrets, "--image", folder / "memory")


def through_gcore(pids, secrets, folder):
    """With the pages that ask to be left out. A limit on addresses must keep the reserves small."""
    found = set()
    for pid in pids:
        run("gcore", "-a", "-o", folder / "core", str(pid))
        found |= tls.found_by_verify(secrets, "--image", folder / f"core.{pid}")
        (folder / f"core.{pid}").unlink()
    return found


def through_verify(pids, secrets, _):
    return set().union(*(tls.found_by_verify(secrets, "--protected", f"--pid={p}") for p in pids))


def has_both_kinds(found):
    return "key.pem" in found and len(found) > 1


@pytest.mark.skipif(not has_secret_memory(), reason="this kernel has no memfd_secret")
@pytest.mark.skipif(not shutil.which("gcore"), reason="`make test-full` installs gdb")
@pytest.mark.parametrize("seal", ["0", "1"])
def test_root_finds_secrets_only_without_sealing(openssl, seal, site):
    with serving(openssl, site / seal, seal, ["prlimit", f"--as={2 << 30}"]) as (server, secrets):
        pids = rest(server)
        found = [through_verify(pids, secrets, site)]
        with under_load(server):
            found += [through_proc(pids, secrets, site) for _ in range(3)]
        # The workers come first, before nginx closes the connections.
        found.append(through_gcore(rest(server)[::-1], secrets, site))
    assert all(map(has_both_kinds, found)) if seal == "0" else not any(found), found


def test_without_secret_memory_root_finds_none_at_rest(openssl, site):
    source = TESTS / "sealing/without_secret_memory.c"
    run(PLAIN_CC, f"-I{SUPPORT}", source, "-o", site / "launcher")
    with serving(openssl, site / "site", "1", [site / "launcher"]) as (server, secrets):
        assert through_verify(rest(server), secrets, site) == set()


@pytest.mark.parametrize("seal", ["0", "1"])
def test_an_image_of_ram_has_secrets_only_without_sealing(openssl, seal, site):
    """The guest reads the key past its page cache, and the client is outside."""
    make_key(openssl, "rsa:2048", site)
    with tls.serving("nginx", openssl / "plain", site) as server:
        settings = site / "server.conf"
        settings.write_text(settings.read_text().replace(str(server.port), "8443"))
    (site / "server.pid").unlink()
    guest = Guest(site, site / "ram", KEYMOAT_SEAL=seal, LD_LIBRARY_PATH=openssl / "hardened/lib")
    try:
        nginx = ROOT / "build/debian/nginx/usr/sbin/nginx"
        assert guest.run(["sh", "-ec", IN_THE_GUEST, nginx], site).returncode == 0
        with connected(site, tls.VERSIONS[1], lambda c: tls.fetch_over(guest.wire, c)) as secrets:
            time.sleep(3)
            shutil.copy(site / "ram", site / "image")
    finally:
        guest.close()
    found = tls.found_by_verify(secrets, "--image", site / "image")
    assert has_both_kinds(found) if seal == "0" else not found, found
