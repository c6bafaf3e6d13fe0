"""Asks Clang's driver what a command line means, so that keymoat parses none of it."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from . import layout
from .errors import KeymoatError, fail
from .terminal import say

_QUOTED = r' "((?:[^"\\]|\\.)*)"'
_JOB = re.compile(rf"^(?:{_QUOTED})+$", re.MULTILINE | re.DOTALL)
_LEVELS = {"-O0": 0, "-O": 1, "-O1": 1, "-Og": 1, "-O2": 2, "-Os": 2, "-Oz": 2}
_LANGUAGES = {"c", "cpp-output", "ir"}
_OPEN_ENVELOPES = "--fat-lto-objects"
# The linker answers these, and then links nothing.
_QUESTIONS = {"--help", "-help", "--version", "-version"}

# These are passes of Clang's own pipeline, which keymoat puts off until after the link.
_UNSUPPORTED = re.compile(
    r"-fsanitize=.*\b(address|hwaddress|thread|memory|dataflow|fuzzer)\b.*|-fsanitize-cfi-cross-dso"
    r"|-fprofile-instrument=.*|-coverage-data-file=.*"
)


def clang_command(arguments: Sequence[str], *, may_link: bool = False) -> list[str]:
    """Clang takes a flag for the linker as an input, and would link even for a bare `-v`."""
    ours = ["-D__KEYMOAT__", "-isystem", str(layout.INCLUDE), f"-fplugin={layout.PRAGMA_PLUGIN}"]
    ours += ["-fuse-ld=lld", f"--ld-path={layout.LLD}"]
    ours += [f"-Wl,{_OPEN_ENVELOPES}"] if may_link else []
    # The code that stands in for a pragma must not draw these.
    ours += ["-Wno-declaration-after-statement", "-Wno-extra-semi-stmt"]
    return [
        layout.CLANG,
        *arguments,
        "--start-no-unused-arguments",
        *ours,
        "--end-no-unused-arguments",
    ]


def plan_jobs(arguments: Sequence[str], temporary: Path) -> list[list[str]]:
    """The commands that Clang would run, with their intermediate files in `temporary`."""
    done = subprocess.run(
        [*clang_command(arguments), "-###"],
        env={**os.environ, "TMPDIR": str(temporary)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    text = os.fsdecode(done.stderr)
    remarks = "\n".join(re.findall(r"^\S+: (?:error|warning): .*", text, re.MULTILINE))
    if done.returncode or ": error: " in remarks:
        raise KeymoatError(remarks or text.rstrip())
    if remarks:
        say(remarks)
    planned = (
        [re.sub(r"\\(.)", r"\1", word) for word in re.findall(_QUOTED, job[0], re.DOTALL)]
        for job in _JOB.finditer(text)
    )
    return [[*job, _OPEN_ENVELOPES] if is_link(job) else job for job in planned]


def output_of(job: Sequence[str]) -> str:
    return next(job[at + 1] for at in reversed(range(len(job) - 1)) if job[at] == "-o")


def is_link(job: Sequence[str]) -> bool:
    return Path(job[0]).name == layout.LLD and _QUESTIONS.isdisjoint(job)


def compiles_c(job: Sequence[str]) -> bool:
    makes_object = "-emit-obj" in job or "-emit-llvm-bc" in job
    return job[1] == "-cc1" and makes_object and job[job.index("-x") + 1] in _LANGUAGES


def compiles_c_to_assembly(job: Sequence[str]) -> bool:
    is_c = job[1] == "-cc1" and "-S" in job and job[job.index("-x") + 1] in _LANGUAGES
    return is_c and job[-1] != "-" and output_of(job) not in ("-", os.devnull)


def as_bitcode(job: Sequence[str], temporary: Path) -> list[list[str]]:
    """The commands that make a compilation's object unoptimised bitcode, ready for analysis."""
    if refused := next(filter(_UNSUPPORTED.fullmatch, job), None):
        raise fail(f"keymoat-cc cannot instrument for {refused}")
    levels = [word for word in job if re.fullmatch(r"-O(\d*|[gsz]|fast)", word)]
    level = _LEVELS.get(levels[-1], 3) if levels else 0
    wants_debug = any(word.startswith("-debug-info-kind=") for word in job)
    compile_job = [word for word in job if word != "-emit-obj" and not word.startswith("-flto")]
    compile_job += ["-emit-llvm-bc", "-disable-llvm-passes", "-disable-O0-optnone"]
    compile_job += ["-debug-info-kind=constructor", *([] if wants_debug else ["-dwarf-version=5"])]
    output = output_of(job)
    if output in ("-", os.devnull):
        return [compile_job]
    form = "object" if "-emit-obj" in job or "-flto-unit" in job else "bitcode"
    settings = [str(level), str(int(wants_debug)), form]
    # If this is interrupted, `make` must not take half-prepared bitcode for the object.
    raw = str(temporary / "raw.bc")
    return [[*compile_job, "-o", raw], [str(layout.PREPARE), raw, output, *settings]]
