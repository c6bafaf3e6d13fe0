"""Builds the programs in tests/checks, and runs `keymoat verify` on them."""

import functools
import re
import tempfile
from pathlib import Path

from .machines import Native
from .tools import KEYMOAT, SUPPORT, TESTS, run

FOUND = 3
_BUILT = tempfile.TemporaryDirectory()


@functools.cache
def build(name, compiler, *flags):
    program, source = Path(tempfile.mkdtemp(dir=_BUILT.name)) / name, TESTS / "checks" / f"{name}.c"
    run(compiler, "-O2", "-g", f"-I{SUPPORT}", source, "-o", program, *flags)
    return program


def verify(*arguments, folder):
    return Native(KEYMOAT_BACKEND="mprotect").run([KEYMOAT, "verify", *arguments], folder)


def leaks(done):
    assert done.returncode == (FOUND if "leak: " in done.stdout else 0), done.stdout + done.stderr
    return re.findall(r"^leak: \S+ (.*)", done.stdout, re.MULTILINE)
