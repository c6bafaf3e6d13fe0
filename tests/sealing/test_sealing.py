"""Sealed programs: what root can find in them, how they behave, and what stops them."""

import functools
import gzip
import os
import random
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from keymoat.tracing.processes import PAGE, Process, status_of
from support.machines import Native, has_protection_keys, has_secret_memory
from support.tls import wait_until
from support.tools import (
    KEYMOAT,
    KEYMOAT_CC,
    PLAIN_CC,
    ROOT,
    TESTS,
    directives,
    flags_of,
    refusal,
    run,
)
from support.verifying import FOUND

HERE = TESTS / "sealing"
KEY = random.Random(0).randbytes(32)
SEALED = {"KEYMOAT_SEAL": "1"}
TINY = SEALED | {"KEYMOAT_SEAL_WINDOW_KIB": "32", "KEYMOAT_SEAL_IDLE_MS": "2"}
BACKENDS = ["pkey", "mprotect"] if has_protection_keys() else ["mprotect"]
# These look at how an unsealed process locks or maps its pages, or lock more than is allowed.
UNSEALED = {
    "filter_forbids_keys",
    "fork_exec_exit",
    "many_threads",
    "no_core_no_swap",
    "own_precautions",
}
QUICK = {"blocked_read", "cancel_in_gate", "nested_signals", "stack_overflow"}


@pytest.fixture(scope="session")
def build(tmp_path_factory, outside):
    @functools.cache
    def build(source, *more, compiler=KEYMOAT_CC):
        program = tmp_path_factory.mktemp(source.stem) / "program"
        flags = [*more, *flags_of(source, compiler), *outside(compiler)]
        run(compiler, "-O2", source, *flags, "-o", program)
        return program

    return build


@pytest.fixture
def key(tmp_path):
    (tmp_path / "key").write_bytes(KEY)
    return tmp_path / "key"


def ask(process, wish):
    process.stdin.write(wish)
    return process.stdout.readline()


@contextmanager
def holding(command, backend, variables):
    """Gives the holder once it has used its key, and then has no other thread."""
    environment = os.environ | {"KEYMOAT_BACKEND": backend} | variables
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=environment, bufsize=0, **pipes) as process:
        try:
            assert ask(process, b".") == b"\n"
            wait_until(lambda: status_of(process.pid, "Threads") == "1")
            yield process
        finally:
            process.kill()


def shows(key, *where):
    done = run(KEYMOAT, "verify", "--secret", key, *where, check=False)
    assert done.returncode in (0, FOUND), done.stderr
    return done.returncode == FOUND


def root_finds(key, process):
    return shows(key, "--protected", f"--pid={process.pid}")


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_kernel_shows_the_key_only_of_an_unsealed_process(build, backend, key):
    command = [build(HERE / "holder.c"), key]
    with holding(command, backend, {}) as process:
        assert not shows(key, f"--pid={process.pid}")
        assert root_finds(key, process)
    launcher = build(HERE / "without_secret_memory.c", compiler=PLAIN_CC)
    with holding([launcher, *command], backend, SEALED) as process:
        assert "secretmem" not in Path(f"/proc/{process.pid}/maps").read_text()
        assert not root_finds(key, process)
        assert ask(process, b".") == b"\n"


@pytest.mark.skipif(not has_secret_memory(), reason="this kernel has no memfd_secret")
@pytest.mark.parametrize("backend", BACKENDS)
def test_a_busy_process_has_the_key_in_no_memory_that_the_kernel_shows(build, backend, key):
    found = []
    for variables in {}, SEALED:
        with holding([build(HERE / "holder.c"), key], backend, variables) as process:
            ask(process, b"b")
            report = run(
                KEYMOAT,
                "verify",
                "--secret",
                key,
                "--protected",
                "--pid",
                str(process.pid),
                check=False,
            ).stdout
            # A debugger can always stop a thread while its registers have the key.
            found.append(bool(re.search(r"leak: \w+: (?!registers)", report)))
    assert found == [True, False]


def test_a_process_that_can_start_no_thread_seals_by_itself(build, key):
    launcher = build(HERE / "without_secret_memory.c", "-DWITHOUT_THREADS", compiler=PLAIN_CC)
    for variables, is_found in ({}, True), (SEALED, False):
        with holding([launcher, build(HERE / "holder.c"), key], BACKENDS[0], variables) as process:
            assert root_finds(key, process) == is_found


def test_the_link_flag_seals_unless_the_environment_says_no(build, key):
    command = [build(HERE / "holder.c", "--keymoat-seal"), key]
    for variables, is_found in ({}, False), ({"KEYMOAT_SEAL": "0"}, True):
        with holding(command, BACKENDS[0], variables) as process:
            assert root_finds(key, process) == is_found


def test_verify_runs_a_sealed_command_unsealed(build, tmp_path):
    (tmp_path / "input").write_text("..")
    for program, status in (
        (build(HERE / "holder.c", compiler=PLAIN_CC), FOUND),
        (build(HERE / "holder.c", "--keymoat-seal"), 0),
    ):
        done = run(
            KEYMOAT, "verify", "--stdin=input", "--", program, "{key}", cwd=tmp_path, check=False
        )
        assert done.returncode == status, done.stdout + done.stderr


def test_a_damaged_page_stops_the_process(build, key):
    with holding([build(HERE / "holder.c"), key], BACKENDS[0], SEALED) as process:
        memory = Process(process.pid)
        anonymous = [m for m in memory.mappings() if m.rights == "rw-p" and not m.path]
        for page in (at for used in memory.used_memory(anonymous) for at in used[::PAGE]):
            if len(set(content := memory.read(page, PAGE))) == 256:
                memory.write(page + 99, bytes([content[99] ^ 1]))
        memory.close()
        assert ask(process, b".") == b""
        assert process.wait() == 1
        assert process.stderr.read() == b"keymoat: a sealed page has been damaged\n"


@pytest.mark.parametrize("seed", range(3))
def test_a_page_is_sealed_by_aes_gcm_under_a_digest_of_the_prekey(build, seed):
    chance = random.Random(seed)
    prekey, nonce, page = (chance.randbytes(size) for size in (16 << 10, 16, PAGE))
    chain = Cipher(algorithms.AES(bytes(16)), modes.CBC(bytes(16))).encryptor().update(prekey)
    expected = AESGCM(chain[-16:]).encrypt(nonce[:12], page, (7).to_bytes(16, "little"))
    program = build(HERE / "cipher.c", f"-I{ROOT}/runtime", compiler=PLAIN_CC)
    sealed = subprocess.check_output(program, input=prekey + nonce + page)
    assert sealed[:PAGE] + sealed[-16:] == expected


@pytest.mark.parametrize(
    "variables",
    [
        pytest.param({}, marks=pytest.mark.slow),
        SEALED,
        pytest.param(TINY, marks=pytest.mark.slow_in_qemu),
    ],
    ids=["unsealed", "sealed", "tiny"],
)
def test_a_program_behaves_as_it_does_unsealed(build, machine, variables, tmp_path):
    done = machine.run([build(HERE / "scenes.c")], tmp_path, **variables)
    assert (done.returncode, done.stdout.split()[-1:]) == (0, ["filtered"]), (
        done.stdout + done.stderr
    )


def programs_of_the_runtime():
    sources = sorted((TESTS / "runtime").glob("*.c"))
    return [
        pytest.param(
            each,
            name,
            id=f"{each.stem}-{name}",
            marks=[] if each.stem in QUICK else pytest.mark.slow,
        )
        for each in sources
        for name in directives(each, "backend") or ["pkey", "mprotect"]
        if each.stem not in UNSEALED
    ]


@pytest.mark.slow_in_qemu
@pytest.mark.parametrize(("source", "machine"), programs_of_the_runtime(), indirect=["machine"])
@pytest.mark.parametrize("variables", [SEALED, TINY], ids=["sealed", "tiny"])
def test_a_program_of_the_runtime_ends_as_it_states(build, source, machine, variables, tmp_path):
    done = machine.run(["prlimit", "--core=0", build(source)], tmp_path, **variables)
    assert [str(done.returncode)] == directives(source, "status"), done.stdout + done.stderr
    assert done.stdout.splitlines() == directives(source, "stdout")
    assert re.fullmatch("".join(f"{line}\n" for line in directives(source, "stderr")), done.stderr)


def test_too_little_locked_memory_gives_one_line(build, machine, key, tmp_path):
    limited = ["prlimit", "--memlock=32768", "setpriv", "--bounding-set=-ipc_lock"]
    limited = limited if os.geteuid() == 0 else limited[:2]
    done = machine.run([*limited, build(HERE / "holder.c"), key], tmp_path, **SEALED)
    assert done.returncode == 1
    assert done.stderr == "keymoat: sealing needs more locked memory; raise the limit (ulimit -l)\n"


@pytest.mark.parametrize(
    ("variable", "value"),
    [("KEYMOAT_SEAL", "yes"), ("KEYMOAT_SEAL_WINDOW_KIB", "4"), ("KEYMOAT_SEAL_IDLE_MS", "-1")],
)
def test_a_bad_setting_stops_the_program(build, variable, value, key, tmp_path):
    done = Native(**SEALED).run([build(HERE / "holder.c"), key], tmp_path, **{variable: value})
    assert done.returncode == 1
    assert re.fullmatch(f"keymoat: {variable} must be a number from .*\n", done.stderr)


def test_another_mode_cannot_be_sealed(tmp_path):
    flags = ["--keymoat-seal", "--keymoat-protect=mask"]
    assert "cannot be sealed" in refusal(KEYMOAT_CC, HERE / "holder.c", *flags, cwd=tmp_path)


@pytest.mark.parametrize("offset", [0, PAGE - 3, 4096 * PAGE - 5, 4096 * PAGE + 100])
def test_an_image_gives_the_offset_of_each_copy(key, offset, tmp_path):
    image = tmp_path / "ram"
    image.write_bytes(bytes(offset) + KEY[::-1])
    done = run(KEYMOAT, "verify", "--image", image, "--secret", key, check=False)
    assert done.returncode == FOUND
    assert f"32 bytes at {offset:#x}: a copy of {key}, reversed" in done.stdout
    image.write_bytes(bytes(offset) + KEY[:7])
    assert not shows(key, "--image", image)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (gzip.compress(KEY), "compressed (gzip)")],
    ids=["empty", "gzip"],
)
def test_an_image_that_could_show_nothing_is_refused(key, content, cause, tmp_path):
    (tmp_path / "ram").write_bytes(content)
    assert cause in refusal(KEYMOAT, "verify", "--image=ram", "--secret", key, cwd=tmp_path)
