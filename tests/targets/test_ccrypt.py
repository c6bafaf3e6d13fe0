"""The ccrypt recipe, from the download to what a stopped process holds."""

import json
import random
import shutil

import pytest

from support.engines import assert_engines_agree, needs_souffle
from support.machines import Native
from support.rijndael import ccrypt_schedules
from support.tools import KEYMOAT, SUPPORT, relation, run

pytestmark = pytest.mark.xdist_group("ccrypt")

PASSPHRASE = b"q7Zk-Vw93xLr_Tn5bYh2+Jd8mFs4Gc6"
DATA = random.Random(1).randbytes(30_001)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    out = tmp_path_factory.mktemp("ccrypt") / "ma clé"
    done = run(KEYMOAT, "harden", "ccrypt", "--out", out)
    assert "warning" not in done.stderr
    return out / "ccrypt"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "key").write_bytes(PASSPHRASE + b"\n")
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path


def shell(machine, results, folder, script):
    programs = {name.upper(): str(results / name / "bin/ccrypt") for name in ("plain", "hardened")}
    done = machine.run(["sh", "-ec", script], folder, **programs)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.slow
def test_its_own_suite_passes(results, machine, folder):
    shutil.copytree(results / "work/source/check", folder / "check")
    script = """
        ln -s "$HARDENED" ccrypt
        cd check
        export CHECK_CCRYPT=../ccrypt srcdir=. TEMPDIR="${TMPDIR:-.}"
        sh ccrypt-check.sh
        sh length-check.sh"""
    assert shell(machine, results, folder, script).stderr.count("test succeeded") == 2


def test_each_build_reads_what_the_other_wrote(results, machine, folder):
    script = """
        "$PLAIN" -e -k key <data | "$HARDENED" -d -k key | cmp - data
        "$HARDENED" -e -k key <data | "$PLAIN" -d -k key | cmp - data
        cat key data | "$HARDENED" -e -k - | "$PLAIN" -d -k key | cmp - data
        cp data file
        WORD=one "$HARDENED" -e -E WORD file
        "$HARDENED" -x -K one -H two file.cpt
        "$PLAIN" -c -K two file.cpt | cmp - data
        "$HARDENED" -u -K three <data | "$PLAIN" -u -K three | cmp - data
        if "$HARDENED" -c -K wrong file.cpt; then exit 1; fi"""
    assert "key does not match" in shell(machine, results, folder, script).stderr


@pytest.mark.parametrize(("flag", "data"), [("-e", "data"), ("-d", "data.cpt")])
def test_no_secret_is_readable_while_it_waits(results, machine, folder, flag, data):
    shell(Native(), results, folder, '"$PLAIN" -e -k key <data >data.cpt')

    def inspect(where, flavour):
        script = ["/usr/bin/python3", SUPPORT / "inspect_ccrypt.py"]
        done = where.run([*script, results / flavour / "bin/ccrypt", flag, "key", data], folder)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def pieces(secret, memory):
        content = bytes.fromhex(memory)
        return [at for at in range(len(secret) - 5) if secret[at : at + 6] in content]

    hashing, cipher = ccrypt_schedules(PASSPHRASE)
    plain, hardened = inspect(Native(), "plain"), inspect(machine, "hardened")
    for secret in PASSPHRASE, cipher:
        assert len(pieces(secret, plain["readable"])) == len(secret) - 5
        assert len(pieces(secret, hardened["protected"])) == len(secret) - 5
    for secret in PASSPHRASE, hashing, cipher:
        assert pieces(secret, hardened["readable"]) == []
    assert not hardened["in_gate"]


def test_messages_stay_public_and_the_key_file_does_not(results):
    buffers = {(row["function"], row["name"]) for row in relation(results, "secret_buffers")}
    assert {("main", "f"), ("ccencrypt_init", "rkks"), ("hashstring", "rkk")} <= buffers
    assert not {name for _, name in buffers} & {"inbuf", "outbuf", "ccs", "acc"}
    assert "cancelled" not in {row["reason"] for row in relation(results, "declassified")}
    assert relation(results, "unmodelled_calls") == relation(results, "unresolved") == []


def test_unchanged_steps_are_not_repeated(results):
    lines = run(KEYMOAT, "harden", "ccrypt", "--out", results.parent).stderr.splitlines()
    steps = "download", "build", "analyze", "link", "check", "verify"
    assert lines == [f"ccrypt: {step} is up to date" for step in steps]


@needs_souffle
def test_the_engines_agree_on_it(results, tmp_path):
    assert_engines_agree(results, tmp_path)
