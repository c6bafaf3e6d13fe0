"""Analyses C, IR and bitcode files that no build system links."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..analysis import stages
from ..analysis.request import Request
from ..formats.results import Results
from ..support import layout
from ..support.errors import fail, run_tool
from ..support.files import scratch
from . import jobs
from .cc import run_jobs
from .link import Link

SUFFIXES = (".c", ".ll", ".bc")


def _to_bitcode(path: Path, flags: Sequence[str], output: Path) -> None:
    if path.suffix not in SUFFIXES:
        raise fail(f"expected a file that ends in {', '.join(SUFFIXES)}", path)
    path.stat()
    name = f"./{path}" if str(path).startswith("-") else str(path)
    if path.suffix != ".c":
        run_tool([layout.PREPARE, name, output])
        return
    planned = jobs.plan_jobs([*flags, "-c", name, "-o", str(output)], output.parent)
    if not run_jobs(planned, output.parent):
        raise fail("this file does not compile", path)


def analyze_files(
    paths: Sequence[Path], flags: Sequence[str], request: Request, directory: Path
) -> Results:
    """The files count as a program if they define `main`, else as a library."""
    with scratch() as temporary:
        objects = [str(temporary / f"{number}.o") for number in range(len(paths))]
        for path, output in zip(paths, objects, strict=True):
            _to_bitcode(path, flags, Path(output))
        symbols = subprocess.run(
            [layout.NM, "--defined-only", "-j", *objects], capture_output=True, check=False
        ).stdout.split()
        kind = [] if b"main" in symbols else ["-shared"]
        [job] = jobs.plan_jobs([*objects, *kind, "-o", str(temporary / "program")], temporary)
        link, merged = Link(Path.cwd(), job), temporary / "linked.bc"
        link.save_bitcode(merged)
        return stages.analyze([link.unit(merged)], request, directory)
