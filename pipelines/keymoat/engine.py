"""Runs the Datalog program, on the embedded engine or on Soufflé."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from . import layout
from .errors import KeymoatError, exit_status, fail, run_tool, say
from .files import digest, locked, scratch

MOST_RULE_BYTES = 16 << 20

# Each analysis is a program of its own: datalog/common/, and these folders.
ANALYSES = {"whole": ("pointers", "secrets", "protection", "audit"), "modular": ("modular",)}


def _core_files(analysis: str) -> list[Path]:
    folders = [layout.SCHEMA, *(layout.DATALOG / name for name in ("common", *ANALYSES[analysis]))]
    return [path for folder in folders for path in sorted(folder.glob("*.dl"))]


def _stock_rules() -> list[Path]:
    return sorted(layout.RULES.rglob("*.dl"))


def stock_files(analysis: str) -> list[Path]:
    return _core_files(analysis) + _stock_rules()


def _compile(program: Path, *, optimised: bool) -> Path:
    """The engine for a translated program. Facts are no part of it, so they never cause a build."""
    crate = layout.ENGINE_CRATE
    library = sorted(crate.glob("src/*.rs"))
    engine = layout.ENGINES / digest(program, crate / "Cargo.lock", crate / "Cargo.toml", *library)
    if engine.exists():
        return engine
    with locked(layout.ENGINES):
        if not engine.exists():
            what = "the analysis, which takes a few minutes" if optimised else "your rules"
            say(f"keymoat: compiling {what}")
            source = shutil.copy(program, layout.ENGINES / "program.rs")
            build = ["cargo", "rustc", "--quiet", "--locked", "--release", "--features=solve"]
            build += ["--bin=solve", f"--target-dir={layout.CARGO_TARGET}"]
            build += [] if optimised else ["--", "-Copt-level=0"]
            run_tool(build, crate, {**os.environ, "KEYMOAT_PROGRAM": str(source)})
            draft = engine.with_suffix(".part")
            shutil.copy(layout.CARGO_TARGET / "release" / "solve", draft)
            draft.rename(engine)
    return engine


def _embedded_programs(core: Sequence[Path], more: Sequence[Path], temporary: Path) -> list[Path]:
    """What to run, in order. Only the core is optimised, and no rules file changes it."""
    run_tool([layout.TRANSLATE, temporary, *core, "--", *more])
    extension = temporary / "extension.rs"
    first = [_compile(extension, optimised=False)] if extension.exists() else []
    return [*first, _compile(temporary / "stock.rs", optimised=True)]


def _run_souffle(files: Sequence[Path], facts: Path, derived: Path, temporary: Path) -> None:
    if not shutil.which("souffle"):
        raise fail("'souffle' is not on PATH; install Soufflé, or use the embedded engine")
    # Numbered copies, because Soufflé reads no byte order mark and reports only base names.
    for number, path in enumerate(files):
        content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
        (temporary / f"{number}.dl").write_bytes(content + b"\n")
    includes = "".join(f'.include "{number}.dl"\n' for number in range(len(files)))
    (temporary / "program.dl").write_text(includes, encoding="utf-8")
    command = ["souffle", "--no-preprocessor", "--no-warn", "-PRamSIPS:delta-max-bound"]
    try:
        run_tool([*command, "-F", facts, "-D", derived, "program.dl"], temporary)
    except KeymoatError as error:
        if found := re.search(r"Error: (.*) in file (\d+)\.dl at line (\d+)", str(error)):
            raise fail(found[1], f"{files[int(found[2])]}:{found[3]}") from None
        raise


class Engine:
    """An engine that is ready to run, so that compiling it is not counted as analysis."""

    def __init__(
        self, name: str, user_rules: Sequence[Path], temporary: Path, analysis: str = "whole"
    ) -> None:
        for path in user_rules:
            if path.stat().st_size > MOST_RULE_BYTES:
                raise fail("this rules file is larger than 16 MiB", path)
        core, stock = _core_files(analysis), stock_files(analysis)
        more = _stock_rules() + [path for path in user_rules if path.resolve() not in stock]
        self._files = core + more
        self._temporary = temporary
        self._programs = _embedded_programs(core, more, temporary) if name == "embedded" else []

    def run(self, facts: Path, derived: Path) -> None:
        for program in self._programs:
            run_tool([program, self._temporary / "tables", facts, derived])
        if not self._programs:
            _run_souffle(self._files, facts, derived, self._temporary)


def _build_stock_engines() -> None:
    for analysis in ANALYSES:
        with scratch() as temporary:
            Engine("embedded", [], temporary, analysis)


if __name__ == "__main__":
    sys.exit(exit_status(_build_stock_engines))
