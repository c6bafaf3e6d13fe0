"""`keymoat verify`."""

import base64
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from keymoat.checks.secrets import Search, Secret, secrets_in
from keymoat.tracing.images import AddressSpace
from keymoat.tracing.snapshots import Snapshot, pages_of
from support.machines import has_protection_keys
from support.tools import KEYMOAT, KEYMOAT_CC, PLAIN_CC, refusal, run
from support.verifying import build, leaks, verify

ALLOW = '[[allow]]\nregion = "global"\nname = "{}"\nbytes = {}\nreason = "{}"\n'


def test_it_names_each_place_where_a_plain_build_leaks(tmp_path):
    done = verify("--at=return:derive", "--", build("seal", PLAIN_CC), "{key}", folder=tmp_path)
    found = "\n".join(leaks(done))
    assert "global 'schedule'" in found
    assert "stack 'main:" in found
    assert re.search(r"heap 'derive' \(a block that it allocated at .*seal.c:12\)", found)
    assert re.search(r"32 bytes at 0x\w+: a copy of the key", done.stdout)


@pytest.mark.parametrize(("loaded", "expected"), [(1, ["registers 'vector'"]), (0, [])])
def test_only_the_content_of_a_vector_register_can_leak(loaded, expected, tmp_path):
    program = build("idle_registers", PLAIN_CC, "-Wl,-z,now", f"-DLOADED={loaded}")
    assert leaks(verify("--at=exit", "--", program, "{key}", folder=tmp_path)) == expected


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs")
def test_the_cpu_that_a_run_ends_on_is_no_leak(tmp_path):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    program, rest = build("changes_cpu", PLAIN_CC, "-Wl,-z,now"), random.Random(2).randbytes(31)
    for number in range(2):
        (tmp_path / f"key{number}").write_bytes(bytes([cpus[number], *rest]))
    keys = [f"--key=key{number}" for number in range(2)]
    assert leaks(verify(*keys, "--at=exit", "--", program, "{key}", folder=tmp_path)) == []


def test_the_verdict_stands_if_the_run_that_names_blocks_fails(tmp_path):
    (tmp_path / "key").write_bytes(random.Random(1).randbytes(32))
    once = ["sh", "-c", "mkdir once && exec base64 key"]
    found = leaks(verify("--secret=key", "--program=base64", "--", *once, folder=tmp_path))
    assert any(each.startswith("heap") and "allocated at" not in each for each in found), found


@pytest.mark.slow_in_qemu
def test_a_hardened_build_passes_at_every_kind_of_point(machine, tmp_path):
    points = ["--at=exit", "--at=function:derive", "--at=return:main", "--at=syscall:write"]
    done = machine.run([KEYMOAT, "verify", *points, build("seal", KEYMOAT_CC), "{key}"], tmp_path)
    assert leaks(done) == []
    assert re.search(r"passed: no leak \(4 keys, \d+ runs, 4 stops\)\n$", done.stdout)


@pytest.mark.slow_in_qemu
def test_it_finds_one_public_tag_too_many(machine, tmp_path):
    program = build("seal", KEYMOAT_CC, "-DONE_TAG_TOO_MANY")
    done = machine.run([KEYMOAT, "verify", "--", program, "{key}"], tmp_path)
    assert "global 'schedule'" in leaks(done)
    assert re.search(r"64 bytes at 0x\w+: depends on the key", done.stdout)


def test_an_allow_list_is_drafted_reviewed_and_bounded(tmp_path):
    command = ["--", build("seal", KEYMOAT_CC, "-DKEEPS_A_VERDICT"), "{key}"]
    draft = tmp_path / "allow.toml"
    assert leaks(verify("--draft-allow", draft, *command, folder=tmp_path)) == [
        "global 'key_parity'"
    ]
    assert "allow.toml:7: error: 'reason' must be" in refusal(
        KEYMOAT, "verify", "--allow", draft, *command
    )
    draft.write_text(draft.read_text().replace('reason = ""', 'reason = "verdict"'))
    done = verify("--allow", draft, *command, folder=tmp_path)
    assert leaks(done) == []
    assert "allowed: seal: global 'key_parity': 1 byte, verdict" in done.stdout

    draft.write_text(ALLOW.format("sched*", 63, "length"))
    command[1] = build("seal", KEYMOAT_CC, "-DONE_TAG_TOO_MANY")
    assert "global 'schedule'" in leaks(verify("--allow", draft, *command, folder=tmp_path))


def test_it_follows_a_shell_and_takes_the_users_keys(tmp_path):
    for name in "abc":
        (tmp_path / name).write_bytes(random.Random(name).randbytes(32))
    script = f"'{build('seal', PLAIN_CC)}' /dev/stdin >sealed; true"
    options = ["--key=a", "--key=b", "--key=c", "--stdin={key}", "--output=sealed"]
    done = verify(
        *options, "--program=seal", "--at=exit", "--", "sh", "-c", script, folder=tmp_path
    )
    assert "global 'schedule'" in leaks(done)
    assert "(3 keys, 12 runs, 1 stop)" in done.stdout


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    path = tmp_path_factory.mktemp("pem") / "key.pem"
    run("openssl", "genpkey", "-algorithm", "RSA", "-out", path)
    return path


@pytest.mark.parametrize(
    ("compiler", "expected"), [(PLAIN_CC, ["global 'content'"]), (KEYMOAT_CC, [])]
)
def test_it_searches_a_running_process_and_lets_it_go_on(pem, compiler, expected, tmp_path):
    pipe, command = subprocess.PIPE, [build("holder", compiler), pem]
    env = os.environ | ({} if has_protection_keys() else {"KEYMOAT_BACKEND": "mprotect"})
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=env) as holder:
        assert holder.stdout.readline() == b"ready\n"
        done = verify("--pid", str(holder.pid), "--secret", pem, "--full", folder=tmp_path)
    assert holder.returncode == 0
    assert leaks(done) == expected
    assert (f"a copy of iqmp of {pem}, in base64" in done.stdout) == bool(expected)
    assert f"(process {holder.pid}, 2 threads)" in done.stdout


def copies(secrets, memory):
    snapshot = Snapshot(Path(), AddressSpace([]), pages=pages_of(4096, memory))
    return {address for run in Search(secrets).copies(snapshot) for address in run}


@pytest.mark.parametrize(
    ("algorithm", "field"),
    [("RSA", "prime2"), ("EC -pkeyopt ec_paramgen_curve:P-256", "priv"), ("ED25519", "priv")],
)
def test_a_pem_key_stands_for_its_private_components_alone(algorithm, field):
    key = run("openssl", "genpkey", "-algorithm", *algorithm.split()).stdout
    text = run("openssl", "pkey", "-text", "-noout", input=key).stdout
    parts = {
        name: bytes.fromhex(digits.replace(":", ""))
        for name, digits in re.findall(r"(\w+):\n((?: .*\n)+)", text)
    }
    secrets = secrets_in(key.encode(), "key", Path())
    assert len(copies(secrets, parts[field][::-1])) >= 30
    assert copies(secrets, parts.get("modulus") or parts["pub"]) == set()


def test_a_piece_of_a_secret_is_found_in_any_form_and_place():
    chance = random.Random(1)
    forms = [
        bytes,
        lambda b: b[::-1],
        lambda b: b.hex().encode(),
        lambda b: b[::-1].hex().upper().encode(),
    ]
    for _ in range(60):
        secret, start = chance.randbytes(48), chance.randrange(40)
        piece = chance.choice(forms)(secret[start : start + 8])
        before = chance.randbytes(chance.choice([3, 4090, 4096, 5001]))
        found = copies([Secret("s", secret)], before + piece + chance.randbytes(99))
        assert set(range(4096 + len(before), 4096 + len(before + piece))) <= set(found)
        assert len(found) <= len(piece) + 3
        assert copies([Secret("s", secret)], base64.b64encode(before[: start % 3] + secret))
        assert not copies([Secret("s", secret)], before)


@pytest.mark.parametrize(
    "saved", [b"00112233445566778899aabb", b"\xef\xbb\xbf00 11 22 33 44 55 66 77 88 99 AA BB\r\n"]
)
def test_hex_is_read_as_people_save_it(saved):
    assert secrets_in(saved, "s", Path()) == [Secret("s", bytes(range(0, 0xCC, 0x11)))]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "name a command after --"),
        ("-- true", "write {key} where"),
        ("-- ./gone {key}", "./gone: error: there is no such program"),
        ("-- false {key}", "false: error: it ended with status 1"),
        ("--at=line:3 -- true {key}", "cannot stop at 'line:3'"),
        ("--at=syscall:wirte -- true {key}", "did you mean 'write'?"),
        ("--at=syscall:bind -- true {key}", "never got to syscall:bind"),
        ("--at=function:nowhere -- true {key}", "misspelt, inlined or stripped"),
        ("--key=plain -- true {key}", "at least twice"),
        ("--secret=plain -- true", "plain: error: this secret is too plain"),
        ("--secret=wide -- true", "wide: error: this is UTF-16 text"),
        ("--secret=broken -- true", "broken: error: this PEM file has no private key"),
        ("--allow=plain -- true {key}", "plain:1: error: not valid TOML"),
        ("--draft-allow=plain -- true {key}", "plain: error: this file exists"),
        ("--client=true -- true {key}", "ended with status 0 before it waited for a client"),
        ("--pid=4194304 --secret=fine", "there is no process 4194304"),
        ("--timeout=1 --secret=fine -- sleep 60", "has not ended after 1 s"),
    ],
)
def test_a_bad_request(arguments, cause, tmp_path):
    (tmp_path / "plain").write_text("aaaaaaaaaaaaaaaaz")
    (tmp_path / "fine").write_text("correct horse")
    (tmp_path / "wide").write_text("correct horse", encoding="utf-16")
    (tmp_path / "broken").write_text("-----BEGIN CERTIFICATE-----\n")
    [line] = refusal(KEYMOAT, "verify", *arguments.split(), cwd=tmp_path).splitlines()
    assert cause in line
