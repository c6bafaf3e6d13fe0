"""Asks Clang's driver what a command line means, so that keymoat parses none of it."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..support import layout
from ..support.errors import KeymoatError
from ..support.terminal import say
from .arguments import OPEN_ENVELOPES, clang_command

_QUOTED = r' "((?:[^"\\]|\\.)*)"'
_JOB = re.compile(rf"^(?:{_QUOTED})+$", re.MULTILINE | re.DOTALL)
_LANGUAGES = {"c", "cpp-output", "ir"}
# The linker answers these, and then links nothing.
_QUESTIONS = {"--help", "-help", "--version", "-version"}


def plan_jobs(arguments: Sequence[str], temporary: Path) -> list[list[str]]:
    """The commands that Clang would run, with their intermediate files in `temporary`."""
    done = subprocess.run(
        [*clang_command([*arguments]), "-###"],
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
    return [[*job, OPEN_ENVELOPES] if is_link(job) else job for job in planned]


def output_of(job: Sequence[str]) -> str:
    return next(job[at + 1] for at in reversed(range(len(job) - 1)) if job[at] == "-o")


def is_link(job: Sequence[str]) -> bool:
    return Path(job[0]).name == Path(layout.LLD).name and _QUESTIONS.isdisjoint(job)


def compiles_c_to_assembly(job: Sequence[str]) -> bool:
    is_c = job[1] == "-cc1" and "-S" in job and job[job.index("-x") + 1] in _LANGUAGES
    return is_c and job[-1] != "-" and output_of(job) not in ("-", os.devnull)
