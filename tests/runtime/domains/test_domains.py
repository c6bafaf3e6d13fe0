"""Run-time domains. Each program here needs only pkg-config, and ends with status 0."""

import functools
import os
import shlex

from keymoat.support import layout
from support.expectations import check_expectations
from support.tools import KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, on_each_backend, run


@functools.cache
def library_flags():
    search = {"PKG_CONFIG_PATH": str(layout.RUNTIME_LIBRARY.with_name("pkgconfig"))}
    found = run("pkg-config", "--cflags", "--libs", "keymoat", env=os.environ | search)
    return shlex.split(found.stdout)


def build(compiler, source, folder, *flags):
    run(compiler, "-O2", "-D_GNU_SOURCE", f"-I{SUPPORT}", source, *flags, "-o", folder / "program")
    return folder / "program"


@on_each_backend("runtime/domains")
def test_every_access_goes_as_the_rights_say(source, machine, tmp_path):
    done = machine.run([build(PLAIN_CC, source, tmp_path, *library_flags())], tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_hardened_program_gives_each_connection_a_domain(machine, tmp_path):
    source = TESTS / "runtime/domains/hardened/connections.c"
    plain = build(PLAIN_CC, source, tmp_path, *library_flags())
    assert machine.run([plain], tmp_path).returncode == 9
    done = machine.run([build(KEYMOAT_CC, source, tmp_path)], tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    check_expectations(source, tmp_path / "program.keymoat")
