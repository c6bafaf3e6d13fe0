"""Programs in C, Go and Python that load hardened libraries, and `keymoat run`."""

import os
import shutil

import pytest

from support.machines import Native
from support.tools import KEYMOAT, KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, refusal, run

pytestmark = pytest.mark.xdist_group("hosts")

LIBRARY = TESTS / "runtime/libraries"
ADVICE = "`keymoat run --`"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, outside):
    folder = tmp_path_factory.mktemp("hosts")
    shared = ["-O2", "-shared", "-fPIC"]
    for compiler, name in (PLAIN_CC, "plain.so"), (KEYMOAT_CC, "first.so"):
        run(compiler, *shared, LIBRARY / "keeper.c", *outside(compiler), "-o", folder / name)
    shutil.copy(folder / "first.so", folder / "second.so")
    run(PLAIN_CC, *shared, LIBRARY / "plugin.cpp", "-lstdc++", "-o", folder / "plugin.so")
    host = ["-O2", f"-I{SUPPORT}", LIBRARY / "host.c"]
    run(PLAIN_CC, *host, "-o", folder / "host")
    run(KEYMOAT_CC, *host, "-DHARDENED", "-o", folder / "hardened_host")
    return folder


def test_the_plain_library_leaks(folder):
    assert Native().run(["./host", "two", "./plain.so", "./plain.so"], folder).returncode == 9


@pytest.mark.parametrize("host", ["./host", "./hardened_host"])
@pytest.mark.parametrize(("scene", "other"), [("two", "./second.so"), ("exception", "./plugin.so")])
def test_a_host_needs_no_help(folder, machine, host, scene, other):
    done = machine.run([host, scene, "./first.so", other], folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize("scene", ["late_handler", "free"])
def test_the_runtime_says_when_it_must_be_preloaded(folder, with_keys, scene):
    command = ["./host", scene, "./first.so", "./plugin.so"]
    done = with_keys.run(command, folder)
    assert done.returncode == 139
    assert ADVICE in done.stderr
    done = with_keys.run([KEYMOAT, "run", "--", *command], folder)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_run_passes_on_arguments_and_status_and_names_a_missing_program():
    done = run(KEYMOAT, "run", "sh", "-c", 'echo "$1"; exit 5', "sh", "--help", check=False)
    assert (done.returncode, done.stdout) == (5, "--help\n")
    assert refusal(KEYMOAT, "run", "./gone") == "./gone: error: No such file or directory"


@pytest.fixture(scope="module")
def sealers(tmp_path_factory):
    """A folder with a Go host, and `libsealer.so` in plain/ and in hardened/."""
    folder = tmp_path_factory.mktemp("sealers")
    for compiler, name in (PLAIN_CC, "plain"), (KEYMOAT_CC, "hardened"):
        (folder / name).mkdir()
        flags = ["-O2", "-shared", "-fPIC", f"-I{SUPPORT}", "-Wl,-soname,libsealer.so"]
        run(compiler, *flags, LIBRARY / "sealer.c", "-o", folder / name / "libsealer.so")
    settings = {"CGO_LDFLAGS": f"-L{folder}/plain -lsealer", "CGO_ENABLED": "1", "CC": PLAIN_CC}
    build = ["go", "build", "-buildvcs=false", "-o", folder / "go_host"]
    run(*build, cwd=LIBRARY / "go_host", env=os.environ | settings)
    return folder


@pytest.mark.parametrize(
    "host",
    [["./go_host"], ["/usr/bin/python3", LIBRARY / "python_host.py", "libsealer.so"]],
    ids=["go", "python"],
)
def test_a_host_with_signals_of_its_own_runs_as_before(sealers, machine, host):
    assert Native().run(host, sealers, LD_LIBRARY_PATH="plain").stdout == "exposed: 1\n"
    done = machine.run(host, sealers, LD_LIBRARY_PATH="hardened")
    assert (done.returncode, done.stdout, done.stderr) == (0, "exposed: 0\n", "")
