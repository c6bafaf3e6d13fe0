"""Each keyed algorithm that OpenSSL's providers offer leaks when plain, and not when hardened."""

import os
import struct
import tempfile
from pathlib import Path

import pytest

from support import leaks
from support.machines import Native
from support.openssl import BACKEND, CALLERS, FLAVOURS, build_callers, flags_for
from support.tools import PLAIN_CC, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

SOURCE = CALLERS / "offered.c"
# The fewest that each kind has.
KINDS = {
    "cipher": 150,
    "digest": 20,
    "mac": 9,
    "kdf": 18,
    "generator": 3,
    "symmetric_key": 2,
    "signature": 50,
    "exchange": 7,
    "encapsulation": 11,
    "public_cipher": 2,
}
# OpenSSL picks its assembly by the CPU. These values of OPENSSL_ia32cap hide features from it.
CPUS = {
    "all": "~0:~0",
    "no AVX-512, ADX or SHA": "~0:~0xf02b0000",
    "no AVX": "~0x1000000000000000:0",
}


@pytest.fixture(scope="module")
def programs(openssl, probe, tmp_path_factory):
    return build_callers("offered", openssl, probe, tmp_path_factory.mktemp("offered"))


def is_limb_count(runs, checkpoint, address):
    """A number's length is public. It follows the pointer to its limbs, and precedes their room."""
    page, at = divmod(int(address, 16), leaks.PAGE)
    pages = (each.checkpoints[checkpoint][page * leaks.PAGE] for each in runs)
    headers = (struct.unpack_from("<Qii", each, at - 8) for each in pages)
    return (
        at > 0
        and at % 8 == 0
        and all(d >> 40 and 0 <= top <= room < 999 for d, top, room in headers)
    )


def fault_of(algorithm, programs, folder, **variables):
    """What is wrong with its protection, if anything."""
    settings = {"ALGORITHM": algorithm, "OPENSSL_CONF": os.devnull, "KEYMOAT_BACKEND": BACKEND}
    with tempfile.TemporaryDirectory(dir=folder) as name:
        plain, hardened = (
            leaks.observe(Native(**settings, **variables), each, SOURCE, Path(name) / each.name)
            for each in programs
        )
    if not leaks.leaked(plain, copies_only=True) and not leaks.leaked(plain):
        return f"{algorithm}: the plain build leaks nothing"
    if [each.output for each in hardened] != [each.output for each in plain]:
        return f"{algorithm}: the outputs differ"
    left = [each for each in leaks.leaked(hardened) if not is_limb_count(hardened, *each)]
    return f"{algorithm}: {len(left)} bytes leak, from {min(left)}" if left else None


@pytest.mark.parametrize("kind", KINDS)
def test_all_that_is_offered_leaves_nothing_readable(kind, programs, tmp_path):
    offered = run(programs[0]).stdout.split()
    assert {each.partition("/")[0] for each in offered} == set(KINDS)
    chosen = [each for each in offered if each.startswith(f"{kind}/")]
    assert len(chosen) >= KINDS[kind]
    assert list(filter(None, (fault_of(each, programs, tmp_path) for each in chosen))) == []


@pytest.mark.parametrize("curve", ["P-384", "P-521", "secp256k1", "sect283k1"])
@pytest.mark.parametrize("algorithm", ["signature/ECDSA", "exchange/ECDH"])
def test_other_curves_leave_nothing_readable(algorithm, curve, programs, tmp_path):
    assert fault_of(algorithm, programs, tmp_path, CURVE=curve) is None


@pytest.mark.parametrize(
    "use",
    [
        'seal("aes-256-gcm")',
        'seal("chacha20-poly1305")',
        'authenticate("sha256")',
        'authenticate("sha384")',
        'authenticate("sha1")',
        'authenticate("sha3-256")',
        'sign("ed25519")',
        'agree("x25519")',
        'expand("sha256")',
        "power(512)",
        "power(1024)",
        "power(2048)",
    ],
)
@pytest.mark.parametrize("cpu", CPUS)
def test_a_plain_caller_finds_nothing_left(
    openssl, use, cpu, machine, probe, tmp_path, monkeypatch
):
    for variables in os.environ, machine.environment:
        monkeypatch.setitem(variables, "OPENSSL_ia32cap", CPUS[cpu])
    builds = [(PLAIN_CC, [f"-DUSE={use}", *flags_for(openssl / each)]) for each in FLAVOURS]
    leaks.compare(CALLERS / "openssl.c", builds, machine, probe, tmp_path)
