"""Runs the Datalog program, on the embedded engine or on Soufflé."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..formats import rule_files
from ..formats.schema import branch_types
from ..support import layout
from ..support.errors import KeymoatError, exit_status, fail, run_tool
from ..support.files import scratch
from . import compiling
from .budget import Budget, TooManyStepsError

# Each analysis is a program of its own: all the layers, and one folder of memory/.
ANALYSES = ("whole", "modular")
AUTOMATIC = "auto"
CHOICES = (AUTOMATIC, *ANALYSES)
# A program fits the whole-program analysis if that takes no more, which is a few seconds' work.
MOST_STEPS = 300_000_000


def _core_files(analysis: str) -> list[Path]:
    layers = "ir", "memory", f"memory/{analysis}", "secrecy", "protect", "protect/*", "report"
    found = (path for each in layers for path in sorted(layout.DATALOG.glob(f"{each}/*.dl")))
    return [*sorted(layout.SCHEMA.glob("*.dl")), *found]


def stock_files(analysis: str) -> list[Path]:
    chosen = ANALYSES if analysis == AUTOMATIC else [analysis]
    return [
        *dict.fromkeys(path for each in chosen for path in _core_files(each)),
        *rule_files.always_loaded(),
    ]


def _names_of_plan_types() -> set[str]:
    return {*branch_types(), *(f"${each}" for names in branch_types().values() for each in names)}


def _translate(core: Sequence[Path], more: Sequence[Path], temporary: Path) -> list[Path]:
    """What to compile and run, in order. The last is the core, which no rules file changes."""
    run_tool([layout.TRANSLATE, temporary, *core, "--", *more])
    return [*filter(Path.exists, [temporary / "extension"]), temporary / "stock"]


def has_stock_engine(analysis: str) -> bool:
    with scratch() as temporary:
        programs = _translate(_core_files(analysis), rule_files.always_loaded(), temporary)
        return all(map(compiling.is_compiled, programs))


def _run_souffle(
    files: Sequence[Path], facts: Path, derived: Path, temporary: Path, budget: Budget
) -> None:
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
        budget.run([[*command, "-F", facts, "-D", derived, "program.dl"]], temporary)
    except KeymoatError as error:
        if found := re.search(r"Error: (.*) in file (\d+)\.dl at line (\d+)", str(error)):
            raise fail(found[1], f"{files[int(found[2])]}:{found[3]}") from None
        raise


class Engine:
    """An engine that is ready to run, so that compiling it is not counted as analysis."""

    def __init__(
        self, name: str, user_rules: Sequence[Path], temporary: Path, analysis: str = "whole"
    ) -> None:
        core, stock = _core_files(analysis), stock_files(analysis)
        inner = (path.read_text("utf-8") for path in core if path.parent != layout.SCHEMA)
        own = {path.resolve(): path for path in user_rules if path.resolve() not in stock}
        taken = rule_files.declared_in("".join(inner)) | _names_of_plan_types()
        self._copies = rule_files.kept_apart([*own.values()], taken, temporary)
        more = [*rule_files.always_loaded(), *self._copies.values()]
        self._files = core + more
        self._temporary = temporary
        with self._naming_originals():
            sources = _translate(core, more, temporary) if name == "embedded" else []
        self.programs = [compiling.compiled(each, is_stock=each == sources[-1]) for each in sources]

    @contextmanager
    def _naming_originals(self) -> Iterator[None]:
        try:
            yield
        except KeymoatError as error:
            message = str(error)
            for original, copy in self._copies.items():
                message = message.replace(str(copy), str(original))
            raise KeymoatError(message) from None

    def run(
        self, facts: Path, derived: Path, budget: Budget, most_steps: int | None = None
    ) -> None:
        tables = self._temporary / "tables"
        budget.run([[each, tables, facts, derived] for each in self.programs], None, most_steps)
        if not self.programs:
            with self._naming_originals():
                _run_souffle(self._files, facts, derived, self._temporary, budget)


class Analyser:
    """Runs the analysis that was asked for, or else the one that fits the program."""

    def __init__(self, engine: str, rules: Sequence[Path], temporary: Path, analysis: str) -> None:
        self._engine, self._rules, self._temporary = engine, rules, temporary
        self._is_automatic = analysis == AUTOMATIC
        self.analysis = ANALYSES[0] if self._is_automatic else analysis
        self._ready = self._prepare(engine, rules)

    def _prepare(self, engine: str, rules: Sequence[Path]) -> Engine:
        folder = self._temporary / f"{engine} {self.analysis}"
        folder.mkdir()
        return Engine(engine, rules, folder, self.analysis)

    def run(self, facts: Path, derived: Path, budget: Budget) -> None:
        if self._is_automatic:
            # Soufflé counts no steps, so the stock engine tries for it.
            trial = self._ready if self._ready.programs else self._prepare("embedded", [])
            try:
                trial.run(facts, derived, budget, MOST_STEPS)
                if trial is self._ready:
                    return
            except TooManyStepsError:
                self.analysis = ANALYSES[1]
                self._ready = self._prepare(self._engine, self._rules)
        self._ready.run(facts, derived, budget)


def stock_engines() -> set[Path]:
    """Compiles those that are missing."""
    programs = set()
    for analysis in ANALYSES:
        with scratch() as temporary:
            programs |= set(Engine("embedded", [], temporary, analysis).programs)
    return programs


if __name__ == "__main__":
    sys.exit(exit_status(lambda: print(*sorted(stock_engines()), sep="\n")))
