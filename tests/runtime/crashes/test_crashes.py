"""A crash leaves a core file with no secret in it."""

import functools
import random
import resource
from pathlib import Path

import pytest

from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, TESTS, run

KEY = random.Random("crash").randbytes(32)
PATTERN = Path("/proc/sys/kernel/core_pattern").read_text()

pytestmark = [
    pytest.mark.xdist_group("crashes"),
    pytest.mark.skipif(
        not PATTERN.startswith("core") or resource.getrlimit(resource.RLIMIT_CORE)[1] == 0,
        reason="this machine writes no core file to the current folder",
    ),
]


@pytest.fixture(scope="module")
def build(tmp_path_factory, outside):
    @functools.cache
    def build(compiler):
        program = tmp_path_factory.mktemp("crash") / "crash"
        run(compiler, "-O2", TESTS / "runtime/crashes/crash.c", "-o", program, *outside(compiler))
        return program

    return build


@pytest.mark.parametrize(
    ("how", "status"),
    [("fault", 139), ("handled", 139), ("overflow", 139), ("quit", 131), ("another_thread", 134)],
)
def test_no_register_of_a_gate_is_in_the_core_file(build, machine, how, status, tmp_path):
    def core_of(where, compiler):
        script = 'ulimit -c "$(ulimit -Hc)"; exec "$@"'
        done = where.run(["sh", "-c", script, "sh", build(compiler), "key", how], tmp_path)
        assert done.returncode == status, done.stderr
        [path] = tmp_path.glob("core*")
        core = path.read_bytes()
        path.unlink()
        return core

    (tmp_path / "key").write_bytes(KEY)
    plain, hardened = core_of(Native(), PLAIN_CC), core_of(machine, KEYMOAT_CC)
    for piece in KEY[:8], KEY[16:24]:
        assert piece in plain
        assert piece not in hardened
