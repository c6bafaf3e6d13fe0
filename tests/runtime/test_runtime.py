"""The runtime's back ends and limits, and how each program here must end."""

import functools
import re
import resource
from collections import Counter

import pytest

from support.expectations import check_expectations
from support.machines import Native
from support.tools import (
    KEYMOAT_CC,
    PLAIN_CC,
    SUPPORT,
    TESTS,
    directives,
    flags_of,
    on_each_backend,
    run,
)

ON_THE_ORDINARY_STACK = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/single_threaded.h>
int pthread_setspecific(pthread_key_t key, const void *value) {
  pthread_attr_t own; void *stack; size_t size;
  pthread_getattr_np(pthread_self(), &own);
  pthread_attr_getstack(&own, &stack, &size);
  if (!__libc_single_threaded && (size_t)&own - (size_t)stack > size) abort();
  return ((__typeof__(&pthread_setspecific))dlsym(RTLD_NEXT, __func__))(key, value);
}
"""
# The limit is the machine's, and a program with many threads may exceed it.
LOW_LOCK_LIMIT = re.compile(r"keymoat: cannot lock .*ulimit -l.*\n")


@pytest.fixture(scope="session", autouse=True)
def no_core_files():
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


@pytest.fixture(scope="session")
def build(tmp_path_factory, outside):
    @functools.cache
    def build(name, compiler=KEYMOAT_CC, *more):
        program, source = tmp_path_factory.mktemp(name) / "program", TESTS / "runtime" / f"{name}.c"
        run(
            compiler,
            "-O2",
            source,
            *more,
            *flags_of(source, compiler),
            "-o",
            program,
            *outside(compiler),
        )
        return program

    return build


def preload(folder, source):
    run(PLAIN_CC, "-shared", "-fPIC", "-xc", "-", "-o", folder / "preload.so", input=source)
    return str(folder / "preload.so")


@on_each_backend("runtime")
@pytest.mark.parametrize(
    "more",
    [(), pytest.param((SUPPORT / "second_domain.c",), marks=pytest.mark.slow)],
    ids=["alone", "labelled"],
)
def test_a_program_ends_as_it_states(build, machine, source, more, tmp_path):
    plain = Native().run([build(source.stem, PLAIN_CC)], tmp_path)
    assert plain.returncode == int(next(iter(directives(source, "plain status")), 0))

    program = build(source.stem, KEYMOAT_CC, *more)
    check_expectations(source, program.with_suffix(".keymoat"))
    done = machine.run([program], tmp_path)
    assert [str(done.returncode)] == directives(source, "status"), done.stdout + done.stderr
    assert done.stdout.splitlines() == directives(source, "stdout")
    expected = "".join(line + "\n" for line in directives(source, "stderr"))
    assert re.fullmatch(expected, LOW_LOCK_LIMIT.sub("", done.stderr)), done.stderr


def test_with_keys_the_default_is_pkey_and_silent(build, with_keys, tmp_path):
    done = with_keys.run([build("heap")], tmp_path, KEYMOAT_BACKEND="")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("variable", "value"),
    [("KEYMOAT_BACKEND", "none"), ("KEYMOAT_STACK_KIB", "1"), ("KEYMOAT_STACK_KIB", "lots")],
)
def test_a_bad_setting_stops_the_program(build, variable, value, tmp_path):
    done = Native(KEYMOAT_BACKEND="mprotect").run([build("heap")], tmp_path, **{variable: value})
    assert done.returncode == 1
    assert re.fullmatch(f"keymoat: {variable} must be .*\n", done.stderr)


def test_the_protected_stack_can_be_made_larger(build, machine, tmp_path):
    done = machine.run([build("stack_overflow")], tmp_path, KEYMOAT_STACK_KIB="6000")
    assert done.returncode == 0


def test_malloc_conf_does_not_reach_the_protected_heap(build, machine, tmp_path):
    done = machine.run([build("heap")], tmp_path, MALLOC_CONF="abort_conf:true,nonsense:1")
    assert (done.returncode, done.stderr) == (0, "")


def test_the_heap_needs_no_restartable_sequences(build, with_keys, tmp_path):
    for name in "heap", "shared_bins":
        done = with_keys.run([build(name)], tmp_path, GLIBC_TUNABLES="glibc.pthread.rseq=0")
        assert done.returncode == 0, done.stdout + done.stderr


def test_jemalloc_sets_a_thread_up_where_the_others_can_look(build, machine, tmp_path):
    library = preload(tmp_path, ON_THE_ORDINARY_STACK)
    done = machine.run([build("many_threads")], tmp_path, LD_PRELOAD=library)
    assert done.returncode == 0, done.stderr


@pytest.fixture
def gates_in_a_row(tmp_path):
    """A program that takes as many gates as its argument says."""
    (tmp_path / "main.c").write_text(
        "#include <stdlib.h>\n#include <unistd.h>\nint main(int argc, char **argv) { char key[8];\n"
        "#pragma tainter cryptotag(key)\n"
        "for (int i = atoi(argv[1]); i > 0; i--) { key[argc] ^= i; getpid(); } }"
    )
    run(KEYMOAT_CC, "main.c", "-o", "program", cwd=tmp_path)
    return tmp_path / "program"


def test_the_counting_back_end_counts_each_gate(gates_in_a_row, tmp_path):
    for rounds in 0, 7:
        done = Native(KEYMOAT_BACKEND="count").run([gates_in_a_row, str(rounds)], tmp_path)
        assert done.stderr == f"keymoat: {rounds} gates\n"


def test_without_keys_a_gate_makes_two_system_calls_for_each_span(gates_in_a_row, tmp_path):
    """This program has two: its protected stack, and its secret local."""
    traces = (
        Native(KEYMOAT_BACKEND="mprotect").run(["strace", gates_in_a_row, rounds], tmp_path)
        for rounds in ("1", "11")
    )
    few, more = (Counter(re.findall(r"^(\w+)\(", each.stderr, re.M)) for each in traces)
    assert more - few == {"getpid": 10, "mprotect": 40}
