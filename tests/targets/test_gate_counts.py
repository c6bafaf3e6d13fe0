"""The gates that each workload of `make bench` takes. Unlike its timings, these do not swing."""

import tempfile
from fnmatch import fnmatch
from pathlib import Path

import pytest

from cases import CASES
from support.tools import KEYMOAT, ROOT, run

# The least and the most. RSA renews its blinding now and then, and a server's numbers vary in size.
GATES = {
    "RSA-* sign": (9, 11),
    "RSA-* verify": (1, 3),
    "AES-128-GCM, *": (1, 1),
    "nginx": (264, 284),
    "nginx, *": (264, 284),
    "Apache": (264, 290),
    "libsodium secretstream, *": (1, 1),
    "libhydrogen encrypt, *": (1, 1),
    "libhydrogen sign": (1, 1),
    "ccrypt, 64 MiB": (60_000, 68_000),
    "SHA-512 crypt": (2, 2),
    "ssh-agent, *": (160, 170),
    "nginx from source, *": (185, 200),
    "wolfSSL, *": (630, 660),
    "Mbed TLS, *": (835, 870),
    "lighttpd, *": (175, 185),
    "memcached, *": (39, 43),
    "Start-up: ccrypt, *": (8, 8),
}


def marks(case):
    """The slow ones share out/ with OpenSSL's tests."""
    slow = [] if case.target == "libhydrogen" else [pytest.mark.slow]
    return [*slow, pytest.mark.xdist_group("openssl" if slow else case.target)]


@pytest.mark.parametrize(
    ("case", "least", "most"),
    [
        pytest.param(case, *bounds, id=case.title, marks=marks(case))
        for case in CASES
        for pattern, bounds in GATES.items()
        if fnmatch(case.title, pattern)
    ],
)
def test_an_operation_takes_few_gates(case, least, most):
    run(KEYMOAT, "harden", case.target, "--out", ROOT / "out", timeout=3 * 3600)
    with tempfile.TemporaryDirectory() as folder:
        assert least <= case.gates(ROOT / "out", Path(folder)) <= most
