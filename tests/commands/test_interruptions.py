"""A run that is killed, out of room or past its budget leaves nothing that passes for a result."""

import json
import os
import random
import signal
import subprocess
import time

import pytest

from keymoat.analysis.budget import Budget
from support.generator import generate
from support.tools import KEYMOAT, KEYMOAT_CC, SUPPORT, refusal, relation, run

ANALYZE = [KEYMOAT, "analyze", "main.c", f"--cflags=-I{SUPPORT}", "-o"]
ENDLESS = """
.decl more(number: number)
more(0).
more(number + 1) :- more(number).
context_budget(number) :- more(number), number < 0.
"""


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(generate(1))


def assert_whole_or_refused(results):
    done = run(KEYMOAT, "diff", "whole", results, check=False)
    if (results / "summary.json").exists():
        run(
            "diff", "-r", "-x", "summary.json", "-x", ".*", "whole/relations", results / "relations"
        )
        assert (results / "bitcode/0.bc").exists()
    assert done.returncode == (0 if (results / "summary.json").exists() else 1), done.stderr


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_signal_at_any_moment(number, tmp_path):
    start = time.monotonic()
    run(*ANALYZE, "whole")
    length, chance = time.monotonic() - start, random.Random(number)
    for _ in range(5):
        with subprocess.Popen([*ANALYZE, "out"], start_new_session=True) as process:
            time.sleep(chance.uniform(0.4, 1) * length)
            os.killpg(process.pid, number)
        assert_whole_or_refused(tmp_path / "out")
    run(*ANALYZE, "out")
    assert not list((tmp_path / "out").glob(".keymoat-*"))


def test_results_may_go_to_the_folder_for_temporary_files(tmp_path):
    run(*ANALYZE, ".", env=os.environ | {"TMPDIR": str(tmp_path)})
    (tmp_path / "link.html").symlink_to("page.html")
    run(KEYMOAT, "report", ".", "-o", "link.html")
    assert (tmp_path / "link.html").is_symlink()
    assert (tmp_path / "page.html").read_text().endswith("</html>\n")


def test_a_folder_with_no_summary_is_unfinished(tmp_path):
    run(*ANALYZE, "out")
    (tmp_path / "out/summary.json").unlink()
    for words in ["report", "out"], ["explain", "out", "key"], ["spread", "out"]:
        assert refusal(KEYMOAT, *words) == "out: error: the analysis did not finish; run it again"


@pytest.mark.parametrize("kib", [8, 200, 400])
def test_a_full_disk(kib, tmp_path):
    if run("unshare", "-rm", "true", check=False).returncode:
        pytest.skip("a small disk takes a mount namespace, which this machine forbids")
    (tmp_path / "disk").mkdir()
    script = f'mount -t tmpfs -o size={kib}k none disk; "$@"; status=$?; ls -A disk; exit $status'
    done = run("unshare", "-rm", "sh", "-c", script, "-", *ANALYZE, "disk/out", check=False)
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert "No space left on device" in line


def test_one_object_may_be_compiled_twice_at_once():
    for _ in range(5):
        command = [KEYMOAT_CC, f"-I{SUPPORT}", "-c", "main.c"]
        compilations = [subprocess.Popen(command) for _ in range(4)]
        assert [each.wait() for each in compilations] == [0] * 4
    assert " T main\n" in run("nm", "main.o").stdout


def test_two_links_at_once_give_one_program_and_its_results(tmp_path):
    for name in "one", "two":
        text = "#include <stdio.h>\nint main(void) { char X[16];\n#pragma tainter cryptotag(X)\n"
        (tmp_path / f"{name}.c").write_text((text + 'puts("X"); }').replace("X", name))
    for _ in range(3):
        links = [subprocess.Popen([KEYMOAT_CC, f"{name}.c"]) for name in ("one", "two")]
        assert [link.wait() for link in links] == [0, 0]
        [buffer] = relation(tmp_path / "a.out.keymoat", "secret_buffers")
        assert run("./a.out").stdout == buffer["name"] + "\n"


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--time-limit=1", "stopped after 1 s"), ("--memory-limit=64", "it may have 64 MiB")],
)
def test_an_analysis_past_its_budget(flag, cause, tmp_path):
    run(*ANALYZE, "out")
    before = json.loads((tmp_path / "out/summary.json").read_text())
    (tmp_path / "endless.dl").write_text(ENDLESS)
    said = refusal(*ANALYZE, "out", "--rules=endless.dl", flag)
    assert cause in said
    assert f"raise {flag.partition('=')[0]}" in said
    assert json.loads((tmp_path / "out/summary.json").read_text()) == before


def test_waiting_costs_nothing_of_the_budget(tmp_path):
    Budget(seconds=1).run([["sh", "-c", "sleep 1.5; echo done >state"]])
    assert (tmp_path / "state").read_text() == "done\n"
