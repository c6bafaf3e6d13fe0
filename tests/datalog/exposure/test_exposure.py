"""What a link says of its open code, the limits on that, and two things that keep it small."""

import random
import re
from pathlib import Path

import pytest

from keymoat.analysis.engine import ANALYSES
from support import leaks
from support.machines import Native
from support.tools import KEYMOAT_CC, PLAIN_CC, ROOT, SUPPORT, refusal, relation, run

HERE = Path(__file__).parent
KEY = random.Random(1).randbytes(32)
each_analysis = pytest.mark.parametrize("analysis", [f"--keymoat-analysis={a}" for a in ANALYSES])
# Sends the key, has it used, asks for an echo of the inbox, and then for one from the stored key.
PEER = """\
import struct, subprocess, sys
server = subprocess.Popen(sys.argv[1], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
offset, key = int(server.stdout.readline()), open("key", "rb").read()
requests = (0, 0, key), (1, 0, b""), (2, 0, b"hello"), (2, offset, b"")
said = server.communicate(b"".join(struct.pack("qq32s", *each) for each in requests))[0]
print(server.returncode, said[64:69], key in said)
"""


def link(name, folder, *flags, limits=None, how=run):
    (folder / "limits.toml").write_text(limits or "")
    more = ["--keymoat-tags=limits.toml"] if limits else []
    return how(KEYMOAT_CC, "-O2", "-w", f"-I{SUPPORT}", HERE / name, *flags, *more, cwd=folder)


@each_analysis
@pytest.mark.parametrize("source", [0, 1, 2], ids=["random", "getrandom", "device"])
def test_a_nonce_and_its_generator_cannot_be_read(source, analysis, machine, probe, tmp_path):
    (tmp_path / "key").write_bytes(KEY)
    flags = ["-O2", "-w", f"-DSOURCE={source}"]
    leaks.build(PLAIN_CC, HERE / "nonce.c", flags, probe, tmp_path / "plain")
    leaks.build(KEYMOAT_CC, HERE / "nonce.c", flags, probe, tmp_path / "hardened", analysis)
    assert Native().run(["./plain", "key"], tmp_path, PROBE_DUMP="dump").returncode == 2
    done = machine.run(["./hardened", "key"], tmp_path, PROBE_DUMP="dump")
    assert (done.returncode, done.stderr) == (0, "")


@each_analysis
@pytest.mark.parametrize("level", ["-O0", "-O2", "-DECHOES_BY=1", "-DECHOES_BY=2"])
def test_the_handlers_of_an_inbox_cannot_read_the_stored_key(level, analysis, machine, tmp_path):
    (tmp_path / "key").write_bytes(KEY)
    (tmp_path / "peer.py").write_text(PEER)
    run(PLAIN_CC, level, "-w", f"-I{SUPPORT}", HERE / "inbox.c", "-o", tmp_path / "plain")
    limits = '[[never_opens]]\nfunction = "echo"\ndomain = "default"'
    said = link("inbox.c", tmp_path, level, analysis, limits=limits).stderr
    assert re.search(r"warning: \d functions read outside input .*(echo|copy)", said)
    peer = ["/usr/bin/python3", "-I", "peer.py"]
    assert Native().run([*peer, "./plain"], tmp_path).stdout == "0 b'hello' True\n"
    done = machine.run([*peer, "./a.out"], tmp_path)
    assert done.stdout.endswith(" b'hello' False\n")
    assert "keymoat: blocked a " in done.stderr
    opened = relation(tmp_path / "a.out.keymoat", "open_functions")
    assert {row["domain"] for row in opened if row["function"] == "echo"} == {"inbox.inbox"}


@each_analysis
def test_a_link_gives_its_share_and_names_an_open_parser(analysis, tmp_path):
    share, warning, _ = link("parser.c", tmp_path, analysis).stderr.splitlines()
    assert re.fullmatch(r"keymoat: a.out: [\d.]+% of the code can run with a key open .*", share)
    assert warning.endswith("outside input and can run with a key open: parse_fields, mix")


@each_analysis
def test_a_cipher_that_only_mixes_its_message_draws_no_warning(analysis, tmp_path):
    assert len(link(ROOT / "examples/concepts/main.c", tmp_path, analysis).stderr.splitlines()) == 1


@each_analysis
@pytest.mark.parametrize(
    "entry",
    [
        'function = "parse_*"',
        'file = "exposure/*.c"',
        'function = "parse_fields"\nfile = "parser.c"\ndomain = "signing"',
    ],
)
def test_code_that_must_not_open_fails_the_link_with_its_chain(entry, analysis, tmp_path):
    said = link("parser.c", tmp_path, analysis, limits=f"[[never_opens]]\n{entry}", how=refusal)
    assert re.search(
        r"parser.c:8: error: 'parse_fields' can run with 'signing' open, which limits.toml:1 "
        r"forbids\n  open because: .*parser.c:11 'parse_fields' touches 'key'\n"
        r"  secret because: .*parser.c:19 cryptotag\(key\) -> .*key",
        said,
    )
    assert "parse_header" not in said
    assert not (tmp_path / "a.out").exists()


def test_a_function_is_open_inside_its_callers_gate_too(tmp_path):
    limits = '[[never_opens]]\nfunction = "rotate"'
    said = link("inbox.c", tmp_path, limits=limits, how=refusal)
    assert re.search(r"'rotate' can run with 'default' open.*\n.*\n  secret because: ", said)


def test_a_gate_keeps_an_outer_domain_and_a_limit_may_allow_that(tmp_path):
    (tmp_path / "r.dl").write_text('one_gate("sign").')
    limits = '[[never_opens]]\nfunction = "report"\ndomain = "signing"'
    said = link("nested.c", tmp_path, "--keymoat-rules=r.dl", limits=limits, how=refusal)
    assert "'report' can run with 'signing' open" in said
    link("nested.c", tmp_path, "--keymoat-rules=r.dl", limits=f"{limits}\nmay_inherit = true")
    limits = limits.replace("signing", "session")
    said = link(
        "nested.c",
        tmp_path,
        "--keymoat-rules=r.dl",
        limits=f"{limits}\nmay_inherit = true",
        how=refusal,
    )
    assert "'report' can run with 'session' open" in said


def test_limits_that_hold_change_nothing(tmp_path):
    link(
        "parser.c",
        tmp_path,
        limits='max_exposed = 90.5\n[[never_opens]]\nfunction = "parse_header"',
    )
    assert (tmp_path / "a.out").exists()


@pytest.mark.parametrize(
    ("flags", "limits", "place"),
    [([], "\nmax_exposed = 10", "limits.toml:2"), (["--keymoat-max-exposed=10"], None, "=10")],
)
def test_too_large_a_share_fails_the_link(flags, limits, place, tmp_path):
    said = link("parser.c", tmp_path, *flags, limits=limits, how=refusal)
    assert re.search(
        rf"{place}: error: [\d.]+% of the code .* limit is 10%\n  the most in: parse_f", said
    )
    assert "cryptotag(key)" in said


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ('[[never_opens]]\nfunction = "prase_*"', "has no function 'prase_*'"),
        ('[[never_opens]]\nfile = "other.c"', "has no code in a file 'other.c'"),
        ('[[never_opens]]\nfile = "case.h"\nfunction = "mix"', "has no function 'mix' there"),
        (
            '[[never_opens]]\nfunction = "mix"\ndomain = "sining"',
            "no domain 'sining', only signing",
        ),
        ('[[never_opens]]\ndomain = "signing"', "needs a 'function' or a 'file'"),
        ('max_exposed = "25%"', "is a percentage"),
        ("max_exposed = nan", "is a percentage"),
    ],
)
def test_a_limit_that_says_nothing_is_an_error(limits, cause, tmp_path):
    [line] = link("parser.c", tmp_path, limits=limits, how=refusal).splitlines()
    assert line.startswith("limits.toml:1: error: ")
    assert cause in line
