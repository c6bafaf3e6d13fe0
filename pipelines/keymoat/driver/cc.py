"""keymoat-cc: a drop-in `cc` that compiles to bitcode, and hardens when it links."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import NoReturn

from .. import __version__
from ..support import layout
from ..support.errors import exit_status
from ..support.files import scratch
from ..support.terminal import say
from . import assembly, jobs
from .arguments import PREFIX, clang_command, is_probe, split_flags

# While a recipe builds, links are plain, and are recorded in the folder that this names.
RECORD_VARIABLE = "KEYMOAT_RECORD"


def _become_clang(arguments: Sequence[str], *, may_link: bool = False) -> NoReturn:
    command = clang_command([*arguments], may_link=may_link)
    os.execvp(command[0], command)


def _run_job(job: list[str], temporary: Path) -> bool:
    def succeed(commands: Sequence[Sequence[str]]) -> bool:
        return not any(subprocess.run(command, check=False).returncode for command in commands)

    if job[1] == "-cc1as":
        return succeed([assembly.without_stale_bitcode(job, temporary)])
    if not jobs.compiles_c_to_assembly(job):
        return succeed([[str(layout.COMPILE), *job] if job[1] == "-cc1" else job])
    bitcode = temporary / "enclosed.bc"
    again = ["-emit-llvm-bc" if word == "-S" else word for word in job]
    if is_done := succeed([job, [str(layout.COMPILE), *again, "-w", "-o", str(bitcode)]]):
        assembly.enclose(bitcode, Path(jobs.output_of(job)))
    return is_done


def run_jobs(planned: Sequence[list[str]], temporary: Path) -> bool:
    """Runs jobs that are not links, and says whether all of them succeeded."""
    for job in planned:
        if not _run_job(job, temporary):
            if "-o" in job and Path(jobs.output_of(job)).is_file():
                Path(jobs.output_of(job)).unlink()
            return False
    return True


def _answer(question: str) -> None:
    """Clang's answer comes first, because build systems know a compiler by it."""
    from ..analysis.request import FLAGS  # noqa: PLC0415 (only --help needs it)

    subprocess.run([layout.CLANG, question], check=False)
    lines = [f"keymoat-cc {__version__}"]
    if question == "--help":
        lines = ["", *lines, "A link hardens the program, and takes these flags too:"]
        lines += [f"  --keymoat-{flag:26} {meaning}" for flag, meaning in FLAGS.items()]
        lines += ["", "Example:", "  make CC=keymoat-cc LDFLAGS=--keymoat-tags=tags.toml"]
    print(*lines, sep="\n")


def _dropped_by_libtool() -> list[str]:
    """libtool links a library without the flags that it does not know, and says nothing."""
    try:
        words = os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes()).split("\0")
    except OSError:
        return []
    is_libtool = any(Path(word).name.endswith("libtool") for word in words[:2])
    return [word for word in words if word.startswith(PREFIX)] if is_libtool else []


def _drive(command_line: list[str]) -> None:
    flags, arguments = split_flags(command_line)
    if arguments in (["--help"], ["--version"]):
        _answer(arguments[0])
        return
    if "-E" in arguments or "-###" in arguments or is_probe(arguments):
        _become_clang(arguments, may_link=not all(word.startswith("-") for word in arguments))

    # A recorded link runs again later, so the objects that only it has must stay.
    record = os.environ.get(RECORD_VARIABLE)
    keeps = record and "-c" not in arguments
    with nullcontext(Path(tempfile.mkdtemp(dir=record))) if keeps else scratch() as temporary:
        planned = jobs.plan_jobs(arguments, temporary)
        if "-v" in arguments and planned:
            subprocess.run([layout.CLANG, "-v"], check=False)
            say("\n".join(" " + shlex.join(job) for job in planned))
        if not run_jobs([job for job in planned if not jobs.is_link(job)], temporary):
            raise SystemExit(1)
        for job in filter(jobs.is_link, planned):
            from . import link  # noqa: PLC0415 (only a link needs it)

            if record:
                link.record(link.Link(Path.cwd(), job), Path(record))
            else:
                link.harden(link.Link(Path.cwd(), job), flags + _dropped_by_libtool(), temporary)
    if not planned:
        _become_clang(arguments)


def main() -> None:
    sys.exit(exit_status(lambda: _drive(sys.argv[1:])))
