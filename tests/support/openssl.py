"""What the tests of the OpenSSL recipe share."""

import os

from .machines import has_protection_keys
from .tools import PLAIN_CC, SUPPORT, TESTS, run

HOURS = 3 * 3600
FLAVOURS = "plain", "hardened"
# These tests are too slow for QEMU.
BACKEND = os.environ.get("KEYMOAT_BACKEND") or ("pkey" if has_protection_keys() else "mprotect")
# Some test servers listen on every address, so they get a network with only loopback. sshd changes
# its user, for which anyone but root needs a range in /etc/subuid.
_AS_ROOT = ["--map-auto", "--map-root-user"] if os.geteuid() else []
ON_LOOPBACK = ["unshare", *_AS_ROOT, "-mn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
CALLERS = TESTS / "targets" / "callers"


def flags_for(prefix):
    libraries = [f"-L{prefix}/lib", "-lssl", "-lcrypto", f"-Wl,-z,now,-rpath,{prefix}/lib"]
    return ["-w", f"-I{prefix}/include", *libraries]


def build_callers(name, out, probe, folder):
    """One program on each flavour. Their paths are equally long, so their stacks lie alike."""
    programs = [folder / f"{name}-{flavour[0]}" for flavour in FLAVOURS]
    probed = [f"-I{SUPPORT}", f"-L{probe}", "-lprobe", f"-Wl,-rpath,{probe}"]
    for flavour, program in zip(FLAVOURS, programs, strict=True):
        run(PLAIN_CC, CALLERS / f"{name}.c", "-o", program, *flags_for(out / flavour), *probed)
    return programs


def tool(out, words, folder):
    """Runs the plain `openssl`, which knows more kinds of key than the machine's own may."""
    environment = os.environ | {"OPENSSL_CONF": os.devnull}
    return run(out / "plain/bin/openssl", *words.split(), cwd=folder, env=environment).stdout


def make_key(out, kind, folder):
    """Writes key.pem, certificate.pem, and both.pem with the certificate first."""
    files = "-keyout key.pem -out certificate.pem"
    tool(out, f"req -x509 -newkey {kind} -noenc -subj /CN=localhost {files}", folder)
    both = "".join((folder / name).read_text() for name in ("certificate.pem", "key.pem"))
    (folder / "both.pem").write_text(both)
    return folder / "key.pem"
