"""Machines that lack something: room to lock memory, or protection keys."""

import functools
import os
import re

import pytest

from keymoat.support import layout
from support.machines import Guest, Native
from support.tools import KEYMOAT_CC, PLAIN_CC, SUPPORT, TESTS, run

pytestmark = pytest.mark.xdist_group("limits")

LENIENT = "--keymoat-allow-threads-without-keys"
NOTICE = "keymoat: no memory protection key is available; falling back to mprotect, which is slower"
ONE_THREAD = f"{NOTICE} and allows only one thread\n"
CAUSE = rf": without a memory protection key, .* KEYMOAT_BACKEND=mprotect .* {LENIENT}\n"
CANNOT_LOCK = re.compile(r"keymoat: cannot lock .*ulimit -l.*\n")
NO_KEYS = """
#include <errno.h>
int pkey_alloc(unsigned flags, unsigned rights) { errno = ENOSPC; return -1; }
"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    @functools.cache
    def build(name, *flags, compiler=KEYMOAT_CC):
        output = tmp_path_factory.mktemp("limits") / "program"
        run(compiler, "-O2", f"-I{SUPPORT}", TESTS / f"{name}.c", *flags, "-o", output)
        return output

    return build


@pytest.fixture(scope="module")
def without_keys(tmp_path_factory):
    library = tmp_path_factory.mktemp("no_keys") / "preload.so"
    run(PLAIN_CC, "-shared", "-fPIC", "-xc", "-", "-o", library, input=NO_KEYS)
    return Native(KEYMOAT_BACKEND="", LD_PRELOAD=str(library))


def with_lock_limit(machine, kib, *command):
    """Root ignores the limit, unless it gives that right up."""
    is_root = os.geteuid() == 0 or isinstance(machine, Guest)
    unprivileged = ["setpriv", "--bounding-set=-ipc_lock"] if is_root else []
    limited = ["prlimit", f"--memlock={kib << 10}", *unprivileged, *map(str, command)]
    return machine.run(limited, command[0].parent)


def test_a_low_limit_on_locked_memory_earns_one_warning(build, machine):
    done = with_lock_limit(machine, 64, build("runtime/heap"))
    assert done.returncode == 0
    assert CANNOT_LOCK.fullmatch(done.stderr)


@pytest.mark.parametrize("flags", [1, 2, 3, 7], ids=["current", "future", "both", "on_fault"])
def test_mlockall_works_within_the_usual_limit(build, machine, flags):
    done = with_lock_limit(machine, 8192, build("runtime/limits/lock_all"), flags)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(("threads", "kib"), [(100, 16), (2, 700)])
def test_a_stack_is_locked_and_charged_as_deep_as_it_is_used(build, machine, threads, kib):
    done = with_lock_limit(machine, 8192, build("runtime/limits/deep_threads"), threads, kib)
    assert (done.returncode, done.stderr) == (0, "")
    locked, charged = map(int, done.stdout.split())
    assert locked == threads
    assert threads * kib * 0.9 < charged < threads * (kib * 1.2 + 16) + 512


@pytest.mark.parametrize(("threads", "kib"), [(200, 4), (8, 700)], ids=["starting", "growing"])
def test_threads_go_on_at_the_limit_with_one_warning(build, machine, threads, kib):
    done = with_lock_limit(machine, 1024, build("runtime/limits/deep_threads"), threads, kib)
    assert done.returncode == 0, done.stderr
    assert CANNOT_LOCK.fullmatch(done.stderr)


def test_without_keys_it_falls_back_and_says_so_once(build, without_keys, tmp_path):
    done = without_keys.run([build("runtime/heap")], tmp_path)
    assert (done.returncode, done.stderr) == (0, ONE_THREAD)


def test_a_forced_pkey_refuses_to_start_without_keys(build, without_keys, tmp_path):
    done = without_keys.run([build("runtime/heap")], tmp_path, KEYMOAT_BACKEND="pkey")
    refusal = "keymoat: KEYMOAT_BACKEND is pkey, but no memory protection key is available\n"
    assert (done.returncode, done.stderr) == (1, refusal)


@pytest.mark.parametrize("way", ["pthread", "c11", "clone"])
def test_without_keys_a_second_thread_is_refused(build, without_keys, way, tmp_path):
    done = without_keys.run([build("runtime/limits/second_thread"), way], tmp_path)
    assert (done.returncode, done.stdout) == (0, "refused\n")
    assert re.fullmatch(f"{ONE_THREAD}keymoat: cannot start a second thread{CAUSE}", done.stderr)


def test_a_thread_that_libc_starts_stops_the_next_gate(build, without_keys, tmp_path):
    done = without_keys.run([build("runtime/limits/second_thread"), "timer"], tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(f"{ONE_THREAD}keymoat: cannot go on, .*{CAUSE}", done.stderr)


@pytest.mark.parametrize("way", ["pthread", "timer"])
def test_threads_start_with_keys_or_by_consent(build, with_keys, without_keys, way, tmp_path):
    strict, lenient = (
        build("runtime/limits/second_thread"),
        build("runtime/limits/second_thread", LENIENT),
    )
    for done, said in [
        (with_keys.run([strict, way], tmp_path, KEYMOAT_BACKEND=""), ""),
        (without_keys.run([strict, way], tmp_path, KEYMOAT_BACKEND="mprotect"), ""),
        (
            without_keys.run([lenient, way], tmp_path),
            f"{NOTICE} and opens secrets to all threads at once\n",
        ),
    ]:
        assert (done.returncode, done.stdout, done.stderr) == (0, "started\n", said)


def test_without_keys_a_library_refuses_a_host_with_threads(build, without_keys, outside, tmp_path):
    host = build("runtime/limits/threaded_host", compiler=PLAIN_CC)
    shared = ("runtime/libraries/keeper", "-shared", "-fPIC", *outside(KEYMOAT_CC))
    done = without_keys.run([host, build(*shared), "live"], tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(f"keymoat: cannot load hardened code into .*{CAUSE}", done.stderr)
    assert without_keys.run([host, build(*shared), "joined"], tmp_path).stdout == "loaded\n"
    assert without_keys.run([host, build(*shared, LENIENT), "live"], tmp_path).stdout == "loaded\n"


@pytest.mark.parametrize(("order", "got"), [([], "domain\n"), (["thread-first"], "thread\n")])
def test_without_keys_a_process_gets_domains_or_threads(build, without_keys, order, got, tmp_path):
    flags = f"-I{layout.INCLUDE}", layout.RUNTIME_LIBRARY, f"-Wl,-rpath,{layout.NATIVE}"
    program = build("runtime/limits/domain_and_thread", *flags, compiler=PLAIN_CC)
    done = without_keys.run([program, *order], tmp_path)
    assert (done.returncode, done.stdout) == (0, got)
    assert re.search(CAUSE, done.stderr)
