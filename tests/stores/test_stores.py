"""Masked and encrypted builds: what they store, how they behave, and what they refuse."""

import functools
import json
import os
import re
import resource
import shutil
import signal

import pytest

from keymoat.support import layout
from support import leaks, stores
from support.generator import generate
from support.machines import Native
from support.tools import (
    KEYMOAT,
    KEYMOAT_CC,
    PLAIN_CC,
    SUPPORT,
    TESTS,
    directives,
    programs,
    refusal,
    relation,
    run,
)
from support.verifying import FOUND

MODES = ["mask", "encrypt"]
SLOW = [pytest.mark.slow]
SEEDS = range(*map(int, os.environ.get("KEYMOAT_TEST_SEEDS", "0:24").split(":")))
# These need what no mode can give: see test_what_cannot_be_covered_fails_the_link.
UNCOVERED = {
    *("inline_assembly", "kept_pointers", "libc_blocks", "live_values", "masked_moves"),
    *("memory_streams", "modular_exports", "modular_plugin", "seeded_generator"),
}
QUICK = {"child_and_exit", "signal_jumps_out", "sorting", "stdin_key"}
in_each_mode = pytest.mark.parametrize("mode", MODES)


def each(sources, is_quick=lambda _: True):
    cases = [pytest.param(s, id=s.stem, marks=[] if is_quick(s) else SLOW) for s in sources]
    return pytest.mark.parametrize("source", cases)


@pytest.fixture(scope="session")
def build(tmp_path_factory, probe):
    @functools.cache
    def build(source, mode, *flags):
        program = tmp_path_factory.mktemp(source.stem) / "program"
        more = ["-g", *flags, *([f"--keymoat-protect={mode}"] if mode else [])]
        leaks.build(KEYMOAT_CC if mode else PLAIN_CC, source, more, probe, program)
        return program

    return build


def verify_stores(program, folder):
    (folder / "message").write_bytes(stores.MESSAGE)
    command = [KEYMOAT, "verify", "--json", "--stores", "watched", "--", program]
    done = run(*command, "{key}", "message", cwd=folder, check=False)
    assert done.returncode in (0, FOUND), done.stderr
    return [each["place"] for each in json.loads(done.stdout)["findings"]]


@each(programs("stores/watched"))
@pytest.mark.parametrize("level", [pytest.param("-O0", marks=SLOW), "-O2"])
@in_each_mode
def test_no_store_is_plain_or_telling(build, source, level, mode, tmp_path):
    plain, coded = build(source, None, level), build(source, mode, level)
    before, after = (
        [stores.observe(program, key, tmp_path) for key in stores.KEYS * 2]
        for program in (plain, coded)
    )
    assert [one.output for one in after] == [one.output for one in before]
    assert stores.plaintext_bytes(before) > 0
    assert stores.plaintext_bytes(after) == 0
    assert any(f"{source.name}:" in line for line in verify_stores(plain, tmp_path))
    assert verify_stores(coded, tmp_path) == []


def test_protection_keys_alone_leave_telling_stores(build, tmp_path):
    program = build(TESTS / "stores/watched/swaps.c", "keys", "-O2")
    assert any(
        re.match(r"swap_if\S* \(.*swaps.c:12\)", at) for at in verify_stores(program, tmp_path)
    )
    assert relation(program.with_suffix(".keymoat"), "coded_accesses") == []


def compare(source, mode, flags, probe, folder):
    builds = [(PLAIN_CC, flags), (KEYMOAT_CC, [*flags, f"--keymoat-protect={mode}"])]
    # A masked program needs protection keys for a second thread, or else its user's consent.
    machine = Native() if mode == "encrypt" else Native(KEYMOAT_BACKEND="mprotect")
    leaks.compare(source, builds, machine, probe, folder)


@each(programs("stores/behaviour"))
@pytest.mark.parametrize(
    ("mode", "flags"),
    [
        ("encrypt", "-O2 -mretpoline -fzero-call-used-regs=all"),
        ("mask", "-O2 -D_FORTIFY_SOURCE=2 -fstack-protector-all -mavx2"),
        pytest.param("encrypt", "-O0", marks=SLOW),
        pytest.param("encrypt", "-O3 -mavx2 -fno-omit-frame-pointer", marks=SLOW),
        pytest.param("mask", "-O0 -fno-builtin -fno-pie -no-pie", marks=SLOW),
        pytest.param("mask", "-Oz", marks=SLOW),
    ],
)
def test_a_program_behaves_as_the_plain_one(source, mode, flags, probe, tmp_path):
    compare(source, mode, flags.split(), probe, tmp_path)


@pytest.mark.parametrize("mode", ["keys", "mask"])
def test_setjmp_returns_twice_though_it_is_no_builtin(mode, probe, tmp_path):
    compare(TESTS / "stores/behaviour/jumps.c", mode, ["-O0", "-fno-builtin"], probe, tmp_path)


@each([s for s in programs("leaks") if s.stem not in UNCOVERED], lambda s: s.stem in QUICK)
def test_nothing_in_an_encrypted_program_depends_on_the_key(source, probe, tmp_path):
    compare(source, "encrypt", ["-O2"], probe, tmp_path)


@in_each_mode
@pytest.mark.parametrize("seed", [pytest.param(n, marks=SLOW if n > 1 else []) for n in SEEDS])
def test_a_generated_program(seed, mode, probe, tmp_path):
    source = tmp_path / "program.c"
    source.write_text(generate(seed, two_domains=seed % 2 == 1))
    compare(source, mode, [f"-O{seed % 3}"], probe, tmp_path)


def test_a_watcher_finds_neither_the_secret_nor_the_key_to_it(build, tmp_path):
    (tmp_path / "key").write_bytes(stores.KEYS[0])
    plain, encrypted = (
        Native().run([build(TESTS / "stores/watcher.c", mode, "-O2"), "key"], tmp_path)
        for mode in (None, "encrypt")
    )
    assert plain.stdout == "key: found\nits key: none\n"
    assert encrypted.stdout == "key: not found\nits key: not found\n"
    assert (encrypted.returncode, encrypted.stderr) == (0, "")


@pytest.mark.parametrize("way", ["load", "copy", "string"])
def test_an_encrypted_gate_reads_no_other_domain(build, way, tmp_path):
    (tmp_path / "key").write_bytes(stores.KEYS[0])
    plain, encrypted = (
        Native().run([build(TESTS / "stores/domains.c", mode, "-O2"), "key", way], tmp_path)
        for mode in (None, "encrypt")
    )
    assert plain.stdout == f"own\n{stores.KEYS[0][0]}\n"
    assert (encrypted.returncode, encrypted.stdout) == (128 + signal.SIGSEGV, "own\n")
    assert encrypted.stderr.startswith("keymoat: blocked a read")


def test_an_encrypted_program_needs_no_locked_memory(build, tmp_path):
    program = build(TESTS / "stores/behaviour/neighbours.c", "encrypt", "-O2")
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_MEMLOCK, (0, 0))
    assert run(program, __file__, __file__, cwd=tmp_path, preexec_fn=limit).stderr == ""


def test_the_audit_lists_coded_accesses_and_staged_calls(build):
    results = build(TESTS / "stores/watched/swaps.c", "mask", "-O2").with_suffix(".keymoat")
    coded = {(row["function"], row["operation"]) for row in relation(results, "coded_accesses")}
    assert {("swap_if", "load"), ("swap_if", "store")} <= coded
    staged = [row for row in relation(results, "declassified") if row["reason"] == "staged"]
    assert [row["function"] for row in staged] == ["load"]


@each(programs("stores/refused"))
def test_what_cannot_be_covered_fails_the_link(source, probe, tmp_path):
    flags = ["-O2", f"-I{SUPPORT}", f"-L{probe}", "-lprobe", "--keymoat-protect=mask"]
    assert directives(source, "refused")[0] in refusal(KEYMOAT_CC, source, *flags, cwd=tmp_path)
    assert not (tmp_path / "a.out").exists()


@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="`make test-full` installs qemu-user")
def test_a_cpu_without_aes_fails_the_start(build):
    program = build(TESTS / "stores/watched/swaps.c", "encrypt", "-O2")
    said = refusal("qemu-x86_64", "-cpu", "Nehalem", program, __file__, __file__)
    assert said.endswith("masks or encrypts its secrets, and the CPU lacks AES-NI")


def test_every_version_that_a_rule_names_exists():
    rules = (TESTS.parent / "rules/libc/coded.dl").read_text()
    library = run(layout.NM, "-j", "--defined-only", layout.NATIVE / "mask.bc")
    named = set(re.findall(r'coded_version\("\w+", "(\w+)"\)', rules))
    assert named
    assert named <= set(re.findall(r"keymoat_version_(\w+)", library.stdout))
