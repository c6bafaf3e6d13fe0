"""`keymoat verify` with no --at: its stops, its names for the stack, and its clients."""

import random
import re
import sys

import pytest

from keymoat.checks.ranges import joined, without
from support.tools import KEYMOAT, KEYMOAT_CC, PLAIN_CC, refusal, relation
from support.verifying import build, leaks, verify

SEND = """import socket, sys
peer = socket.socket(socket.AF_UNIX)
peer.connect("socket")
peer.sendall(open(sys.argv[1], "rb").read())
peer.recv(1)
"""


@pytest.mark.slow_in_qemu
def test_it_names_an_input_buffer_that_is_soon_wiped(machine, tmp_path):
    command = ["--budget=200", "--", build("wiped_input", KEYMOAT_CC, "-DLEAKS"), "{key}"]
    assert leaks(machine.run([KEYMOAT, "verify", "--at=exit", *command], tmp_path)) == []
    done = machine.run([KEYMOAT, "verify", *command], tmp_path)
    assert leaks(done) == ["stack 'main:input' (wiped_input.c:12)"]
    assert "the return of read in main" in done.stdout

    command[2] = build("wiped_input", KEYMOAT_CC)
    done = machine.run([KEYMOAT, "verify", *command], tmp_path)
    assert leaks(done) == []
    covered, sites = re.search(r"stopped at (\d+) of (\d+) sites", done.stdout).groups()
    assert covered == sites


@pytest.mark.slow_in_qemu
def test_it_sees_what_lasts_only_from_one_gate_to_the_next(machine, tmp_path):
    done = machine.run([KEYMOAT, "verify", build("brief_copy", KEYMOAT_CC), "{key}"], tmp_path)
    assert leaks(done) == ["global 'shown'"]
    assert re.search(r"^  at stop \d+, the end of a gate in \w+$", done.stdout, re.MULTILINE)


@pytest.mark.slow_in_qemu
def test_it_names_a_variable_that_lies_above_a_reverse_gate(machine, tmp_path):
    program = build("reverse_gate", KEYMOAT_CC)
    assert "reverse" in {row["kind"] for row in relation(program.with_suffix(".keymoat"), "gates")}
    done = machine.run([KEYMOAT, "verify", program, "{key}"], tmp_path)
    assert leaks(done) == ["stack 'main:lent' (reverse_gate.c:16)"]


def test_a_secret_that_is_written_out_inside_a_gate_is_no_leak(tmp_path):
    plain, hardened = (
        leaks(verify("--key-format=text", build("printer", each), "{key}", folder=tmp_path))
        for each in (PLAIN_CC, KEYMOAT_CC)
    )
    assert plain
    assert hardened == []


def test_it_says_what_a_small_budget_has_left_out(tmp_path):
    done = verify("--budget=3", build("seal", KEYMOAT_CC), "{key}", folder=tmp_path)
    assert re.search(r"stopped at 5 of \d\d+ sites", done.stdout)
    assert "raise --budget" in done.stdout


@pytest.mark.parametrize(
    "compiler",
    [(KEYMOAT_CC,), (KEYMOAT_CC, "-O0"), (PLAIN_CC, "-fno-omit-frame-pointer"), ("gcc", "-w")],
    ids=lambda each: "".join(map(str, each)).rpartition("/")[2],
)
def test_a_stack_leak_has_the_name_of_its_variable(compiler, tmp_path):
    command = ["--key-format=text", "--at=function:idle", build("kept_length", *compiler), "{key}"]
    assert "stack 'main:length' (kept_length.c:11)" in leaks(verify(*command, folder=tmp_path))


def test_without_debug_information_it_has_that_of_its_function(tmp_path):
    program = build("kept_length", KEYMOAT_CC, "-g0")
    done = verify("--key-format=text", "--at=function:idle", program, "{key}", folder=tmp_path)
    assert "stack 'main'" in leaks(done)


def test_a_drafted_entry_covers_one_variable(tmp_path):
    draft = tmp_path / "allow.toml"
    command = ["--key-format=text", "--", build("kept_length", KEYMOAT_CC), "{key}"]
    assert leaks(verify("--draft-allow", draft, *command, folder=tmp_path))
    assert 'region = "stack"\nname = "main:length"\nbytes = 1\n' in draft.read_text()
    draft.write_text(draft.read_text().replace('reason = ""', 'reason = "length"'))
    assert leaks(verify("--allow", draft, *command, folder=tmp_path)) == []
    draft.write_text(draft.read_text().replace("main:length", "main:other"))
    assert leaks(verify("--allow", draft, *command, folder=tmp_path))


@pytest.mark.parametrize("name", ['name = "live frames"', ""])
@pytest.mark.parametrize(("size", "is_enough"), [(300, False), (4096, True)])
def test_an_entry_for_all_frames_bounds_their_sum(name, size, is_enough, tmp_path):
    entry = f'[[allow]]\nregion = "stack"\n{name}\nbytes = {size}\nreason = "caller_memory"'
    (tmp_path / "allow.toml").write_text(entry)
    command = [
        "--allow=allow.toml",
        "--at=function:rotate:80",
        build("seal", PLAIN_CC, "-O0"),
        "{key}",
    ]
    found = leaks(verify(*command, folder=tmp_path))
    assert any(each.startswith("stack 'main:") for each in found) != is_enough


def test_it_drives_a_server_with_a_client(tmp_path):
    (tmp_path / "send.py").write_text(SEND)
    options = [f"--client='{sys.executable}' -I send.py {{key}}", "--full"]
    done = verify(*options, build("server", PLAIN_CC), "socket", folder=tmp_path)
    assert {"global 'key'", "stack 'main:request' (server.c:17)"} <= set(leaks(done))
    assert "the client's end" in done.stdout
    command = [build("server", KEYMOAT_CC), "socket"]
    assert leaks(verify(*options, *command, folder=tmp_path)) == []

    failing = "--client=echo no way >&2; exit 7 {key}"
    said = refusal(KEYMOAT, "verify", failing, build("server", PLAIN_CC), "socket", cwd=tmp_path)
    assert re.fullmatch(r"no way\n.*server: error: its client ended with status 7, .*", said)


def test_ranges_behave_as_the_sets_that_they_stand_for():
    chance = random.Random(1)
    for _ in range(500):
        left, right = (
            [range(at, at + chance.randrange(1, 9)) for at in chance.sample(range(40), k)]
            for k in (chance.randrange(6), chance.randrange(6))
        )
        ours, theirs = ({at for each in ranges for at in each} for ranges in (left, right))
        assert [at for each in joined(left) for at in each] == sorted(ours)
        assert [at for each in without(left, right) for at in each] == sorted(ours - theirs)
