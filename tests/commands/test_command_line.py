"""What all of `keymoat` has in common: help, JSON, colour, completion and exit statuses."""

import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from keymoat import __version__
from keymoat.commands.cli import main
from keymoat.support.installation import LLVM
from support.machines import has_secret_memory
from support.tools import KEYMOAT, KEYMOAT_CC, ROOT, on_path, run

SEAL = ROOT / "examples/seal"
SOURCES = [SEAL / "src/main.c", SEAL / "src/cipher.c"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command_line")
    run(KEYMOAT_CC, *SOURCES, f"--keymoat-tags={SEAL}/tags.toml", "-o", "seal", cwd=folder)
    return folder


@pytest.mark.parametrize("name", main.commands)
def test_each_command_has_an_example_and_is_in_the_manual(name):
    assert f"keymoat {name}" in run(KEYMOAT, name, "--help").stdout.split("\n", 1)[1]
    assert f"`{name}" in (ROOT / "docs/commands.md").read_text()


def test_both_commands_give_their_version_and_help():
    assert run(KEYMOAT, "--version").stdout == f"keymoat, version {__version__}\n"
    assert run(KEYMOAT_CC, "--version").stdout.endswith(f"\nkeymoat-cc {__version__}\n")
    assert "--keymoat-tags=FILE" in run(KEYMOAT_CC, "--help").stdout


@pytest.mark.parametrize(
    ("words", "status", "path", "value"),
    [
        (["analyze", *SOURCES, f"--tags={SEAL}/tags.toml", "-oout"], 0, ["summary", "tags"], 2),
        (["explain", "seal", "words"], 0, ["answers", 0, "chain", -1, "what"], "words"),
        (["spread", "seal.keymoat"], 0, ["flows", 0, "end", "kind"], "buffer"),
        (["report", "seal.keymoat"], 0, ["report"], "seal.keymoat/report.html"),
        (["scan", "--strict", "seal"], 3, ["findings", -1, "instruction"], "XRSTOR"),
        (["verify", "--key-format=hex", "./seal", "{key}"], 0, ["findings"], []),
        (
            ["explain", "gone", "key"],
            1,
            ["error"],
            "gone: error: this folder holds no results of keymoat",
        ),
    ],
)
def test_json(folder, words, status, path, value):
    done = run(KEYMOAT, words[0], "--json", *words[1:], cwd=folder, check=False)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["format"]) == (status, 1)
    for step in path:
        answer = answer[step]
    assert answer == value


def test_wrong_usage_is_status_2():
    assert run(KEYMOAT, "harden", check=False).returncode == 2


@pytest.mark.parametrize(("no_color", "is_coloured"), [("", True), ("1", False)])
def test_only_a_terminal_gets_colour(no_color, is_coloured):
    settings = os.environ | {"TERM": "xterm", "NO_COLOR": no_color}
    assert "\x1b" not in run(KEYMOAT, "report", "gone", env=settings, check=False).stderr
    ours, theirs = pty.openpty()
    subprocess.run([KEYMOAT, "report", "gone"], stderr=theirs, env=settings, check=False)
    assert (b"\x1b[1;31merror" in os.read(ours, 4096)) == is_coloured


@pytest.mark.parametrize(("typed", "word"), [("rep", "report"), ("harden ccr", "ccrypt")])
def test_bash_completes(typed, word):
    script = f"""eval "$(keymoat completion bash)"
    COMP_WORDS=(keymoat {typed}) COMP_CWORD={len(typed.split())}
    _keymoat_completion keymoat; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script, env=on_path()).stdout == word + "\n"


def test_the_doctor_says_how_to_get_what_is_missing(tmp_path):
    said = run(KEYMOAT, "doctor").stdout
    assert "ok:      a trial" in said
    assert ("ok:      memfd_secret" if has_secret_memory() else "note:    memfd_secret") in said
    for name in f"clang-{LLVM}", f"ld.lld-{LLVM}":
        (tmp_path / name).symlink_to("/bin/false")
    done = run(KEYMOAT, "doctor", env=on_path(tmp_path), check=False)
    assert done.returncode == 3
    for name in "clang", "lld":
        fix = f"fix: sudo apt install {name}-{LLVM}, or sudo dnf install {name}{LLVM}\n"
        assert fix in done.stdout


def test_the_tools_of_llvm_are_found_beside_clang(tmp_path):
    """Only Debian puts each of them on PATH, with the version in its name."""
    for tool in Path("/usr/bin").iterdir():
        if not tool.name.startswith(("ld.lld", "lld", "llvm-")):
            (tmp_path / tool.name).symlink_to(tool)
    assert "ok:      a trial" in run(KEYMOAT, "doctor", env={"PATH": str(tmp_path)}).stdout
