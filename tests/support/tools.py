"""keymoat's commands, as the tests run them."""

import csv
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from keymoat.support import layout

ROOT = Path(__file__).resolve().parents[2]
TESTS = ROOT / "tests"
SUPPORT = TESTS / "support"
KEYMOAT = ROOT / "build" / "bin" / "keymoat"
KEYMOAT_CC = ROOT / "build" / "bin" / "keymoat-cc"
PLAIN_CC = layout.CLANG


def run(*command, check=True, timeout=1200, **options):
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
        timeout=timeout,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def on_path(folder=KEYMOAT.parent, **settings):
    """An environment that finds the commands in `folder` first."""
    return os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", **settings}


def refusal(*command, **options):
    """What a command that must fail says."""
    done = run(*command, check=False, **options)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr.rstrip("\n")


def hardened(name, mode="keys"):
    """The folder of the results of `make harden`, so that nothing is built twice."""
    run(KEYMOAT, "harden", name, "--protect", mode, "--out", ROOT / "out", timeout=3600)
    return ROOT / "out" / name / ("" if mode == "keys" else mode)


def relation(results, name):
    with (results / "relations" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def directives(source, name):
    """The values of a C file's `// name: value` lines."""
    return re.findall(rf"^// {name}: (.*)", source.read_text(), re.MULTILINE)


def flags_of(source, compiler=KEYMOAT_CC):
    """`@` stands for the file's own folder."""
    words = " ".join(directives(source, "flags")).split()
    known = [word for word in words if "keymoat" in str(compiler) or "--keymoat" not in word]
    return [word.replace("@", f"{source.parent}/") for word in known]


def programs(folder):
    return sorted((TESTS / folder).glob("*.c"))


def on_each_backend(folder):
    """Gives a test each `source` there, with the `machine` of each back end that it is for."""
    cases = [
        pytest.param(
            source, name, id=f"{source.stem}-{name}", marks=pytest.mark.xdist_group(source.stem)
        )
        for source in programs(folder)
        for name in directives(source, "backend") or ["pkey", "mprotect"]
    ]
    return pytest.mark.parametrize(("source", "machine"), cases, indirect=["machine"])


def analyze(source, results, *more):
    ours = [flag.replace("--keymoat-", "--") for flag in flags_of(source) if "--keymoat-" in flag]
    cflags = shlex.join([f"-I{SUPPORT}", *(f for f in flags_of(source) if "--keymoat-" not in f)])
    return run(KEYMOAT, "analyze", source, "-o", results, f"--cflags={cflags}", *ours, *more)
