"""Whichever way a private key gets into OpenSSL, no piece of it or of its passphrase is left."""

import os
import re

import pytest

from keymoat.checks.secrets import Search, read_secrets
from support.openssl import BACKEND, build_callers, make_key, tool
from support.tools import KEYMOAT, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("openssl")]

PASSPHRASE = "Vq7 xKm2 zRw9 pLt4 hNc8"
KINDS = {
    "rsa": "rsa:2048",
    "ec": "ec -pkeyopt group:P-256",
    "ed25519": "ed25519",
    "ml-dsa": "ML-DSA-65",
}
LOCKED = "-passout file:passphrase"
PKCS12 = f"pkcs12 -export -in both.pem {LOCKED}"
LEGACY = "-provider default -provider legacy"
# How to write each form, and the ways in which loaders.c takes it.
FORMS = {
    "pem": ("pkey", "pem pipe store"),
    "encrypted pem": (f"pkey -aes256 {LOCKED}", "pem store"),
    "der": ("pkey -outform DER", "der memory store"),
    "pkcs8": ("pkcs8 -topk8 -nocrypt -outform DER", "der memory store"),
    "encrypted pkcs8": (f"pkcs8 -topk8 -outform DER {LOCKED}", "pkcs8 store"),
    "pkcs12": (PKCS12, "pkcs12 store"),
    "open pkcs12": (f"{PKCS12} -keypbe NONE -certpbe NONE", "pkcs12 store"),
    "old pkcs12": (f"{PKCS12} -keypbe PBE-SHA1-3DES -macalg sha1", "pkcs12"),
    "certificate first": ("", "pem server store"),
    "key first": ("", "pem server store"),
}
OLD_FORMS = {
    "traditional": ("pkey -traditional", "pem legacy store"),
    "encrypted traditional": (f"pkey -traditional -aes256 {LOCKED}", "pem store"),
}
OWN_FORMS = {
    "rsa": OLD_FORMS
    | {
        "own der": ("rsa -traditional -outform DER", "rsa"),
        "pvk": ("rsa -outform PVK -pvk-none", "pvk store"),
        "encrypted pvk": (f"rsa -outform PVK -pvk-strong {LOCKED} {LEGACY}", "pvk store"),
        "msblob": ("rsa -outform MSBLOB", "blob store"),
    },
    "ec": OLD_FORMS | {"own der": ("ec -outform DER", "ec")},
}
# In these ways, the application has the key's file in a buffer of its own for a while.
OWN_COPY = {"pipe", "memory"}


@pytest.fixture(scope="module")
def programs(openssl, probe, tmp_path_factory):
    return build_callers("loaders", openssl, probe, tmp_path_factory.mktemp("loaders"))


@pytest.mark.parametrize(
    ("kind", "private", "public"), [("ML-DSA-65", "priv", "pub"), ("ML-KEM-768", "dk", "ek")]
)
def test_a_post_quantum_key_stands_for_its_private_parts(kind, private, public, openssl, tmp_path):
    tool(openssl, f"genpkey -algorithm {kind} -out key.pem", tmp_path)
    text = tool(openssl, "pkey -in key.pem -text -noout", tmp_path)
    parts = {
        name: bytes.fromhex(digits.replace(":", ""))
        for name, digits in re.findall(r"(\w+):\n((?: .*\n)+)", text)
    }
    search = Search(read_secrets(tmp_path / "key.pem"))
    assert search.is_in(parts["seed"])
    assert search.is_in(parts[private][500:520])
    assert not search.is_in(parts[public])


def write_form(openssl, form, command, folder):
    (folder / "passphrase").write_text(PASSPHRASE)
    if command:
        source = "" if "-in " in command else "-in key.pem"
        tool(openssl, f"{command} {source} -out file", folder)
    else:
        names = sorted(["certificate.pem", "key.pem"], reverse=form == "key first")
        (folder / "file").write_text("".join((folder / name).read_text() for name in names))


@pytest.mark.parametrize(
    ("kind", "form", "command", "way"),
    [
        pytest.param(
            kind,
            form,
            command,
            way,
            id=f"{kind}-{form}-{way}",
        )
        for kind in KINDS
        for form, (command, ways) in (FORMS | OWN_FORMS.get(kind, {})).items()
        for way in ways.split()
    ],
)
def test_nothing_is_left(kind, form, command, way, openssl, programs, tmp_path):
    make_key(openssl, KINDS[kind], tmp_path)
    write_form(openssl, form, command, tmp_path)
    environment = os.environ | {"OPENSSL_CONF": os.devnull, "KEYMOAT_BACKEND": BACKEND}

    def verify(program, *flags):
        words = [KEYMOAT, "verify", *flags, "--", program, way, "file", "passphrase"]
        return run(*words, cwd=tmp_path, env=environment, check=False)

    at_the_end = ["--secret=key.pem", "--secret=passphrase", "--at=function:checkpoint"]
    plain, hardened = (verify(program, *at_the_end) for program in programs)
    assert plain.returncode == 3, plain.stdout + plain.stderr
    assert hardened.returncode == 0, hardened.stdout + hardened.stderr
    if way not in OWN_COPY:
        on_the_way = verify(programs[1], "--secret=key.pem", "--budget=300")
        assert on_the_way.returncode == 0, on_the_way.stdout + on_the_way.stderr
