"""From linked bitcode to facts, relations, a summary and rewritten bitcode."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from . import layout
from .engine import Engine
from .errors import KeymoatError, fail, run_tool, say
from .files import locked, remove, scratch
from .relations import read_derived, write_audit
from .request import Request
from .trails import Trails

# The version of everything in a results folder. It stands in `facts/format` and `summary.json`.
FORMAT = 1
_FOLDERS = ("facts", "derived", "relations", "bitcode")


@dataclass(frozen=True)
class Unit:
    name: str
    is_library: bool
    bitcode: Path


@dataclass(frozen=True)
class Results:
    directory: Path

    @property
    def bitcode(self) -> list[Path]:
        """The rewritten units, in order."""
        return sorted((self.directory / "bitcode").iterdir(), key=lambda path: int(path.stem))

    def describe(self) -> str:
        summary = json.loads((self.directory / "summary.json").read_text(encoding="utf-8"))
        return (
            "{secret_buffers} secret buffers; {gated_functions} of {functions} functions have "
            "gates, and {replicated_functions} are replicated\n"
            "{crypto_operations} of {memory_operations} memory operations touch protected memory, "
            "and {exposed_operations} can run with the key open\n"
            "extract {seconds[extract]:.2f} s, analyze {seconds[analyze]:.2f} s, "
            "instrument {seconds[instrument]:.2f} s\n"
        ).format(**summary) + f"relations are in {self.directory / 'relations'}"


def holds_results(directory: Path) -> bool:
    return (directory / "facts" / "format").is_file()


def _messages(derived: Path) -> tuple[list[str], list[str]]:
    """The errors and the warnings, each once, in the order of the source."""
    rows = sorted(read_derived(derived, "diagnostic"), key=lambda r: (r[1], int(r[2]), r[3:]))
    trails = Trails(derived) if any(row[5] != "0" for row in rows) else None
    found: dict[str, dict[str, str]] = {"error": {}, "warning": {}}
    for severity, file, line, cause, advice, subject in rows:
        lines = [f"{f'{file}:{line}' if file else 'keymoat'}: {severity}: {cause}"]
        if chain := trails and trails.shortest([int(subject)]):
            lines.append("  secret because: " + " -> ".join(f"{s.place} {s.what}" for s in chain))
        lines += [f"  {advice}"] if advice else []
        found[severity].setdefault(lines[0], "\n".join(lines))
    return list(found["error"].values()), list(found["warning"].values())


def _derive(units: Sequence[Unit], request: Request, draft: Path) -> tuple[list[str], list[str]]:
    facts, derived, relations, bitcode = (draft / name for name in _FOLDERS)
    for folder in facts, derived, relations, bitcode:
        folder.mkdir()
    engine = Engine(request.engine, request.rules, draft, request.analysis)
    seconds: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[name] = round(time.perf_counter() - start, 3)

    with stage("extract"):
        kinds = {True: "library", False: "executable"}
        inputs = (part for u in units for part in (u.name, kinds[u.is_library], str(u.bitcode)))
        run_tool([layout.EXTRACT, facts, *inputs])
        request.write_facts(facts)
        (facts / "format").write_text(f"{FORMAT}\n", encoding="utf-8")
    with stage("analyze"):
        engine.run(facts, derived)
    errors, warnings = _messages(derived)
    with stage("instrument"):
        if errors:
            (derived / "clones.csv").touch()
        else:
            pairs = (p for at, u in enumerate(units) for p in (u.bitcode, bitcode / f"{at}.bc"))
            exact = ["--exact"] if request.audit else []
            warnings += sorted(
                set(run_tool([layout.INSTRUMENT, *exact, derived, *pairs]).splitlines())
            )

    write_audit(derived, relations)
    figures = {name: int(value) for name, value in read_derived(derived, "figure")}
    figures["replicated_functions"] = len({tuple(r[:3]) for r in read_derived(derived, "clones")})
    figures |= {"errors": len(errors), "warnings": len(warnings)}
    summary = {"format": FORMAT, **dict(sorted(figures.items())), "seconds": seconds}
    (draft / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return errors, warnings


def analyze(units: Sequence[Unit], request: Request, directory: Path) -> Results:
    """Fills `directory`. Errors in the program still leave its relations there, to be read."""
    for name in _FOLDERS:
        if (directory / name).exists() and not holds_results(directory):
            raise fail("keymoat did not write this, and will not replace it", directory / name)
    is_new = not directory.exists()
    try:
        with locked(directory), scratch(directory) as draft:
            errors, warnings = _derive(units, request, draft)
            # The summary goes first and comes last, so only a complete folder has one.
            remove(directory / "summary.json")
            for name in *_FOLDERS, "summary.json":
                remove(directory / name)
                (draft / name).rename(directory / name)
    finally:
        if is_new and directory.is_dir() and not holds_results(directory):
            remove(directory)
    for warning in warnings:
        say(warning)
    if errors:
        raise KeymoatError("\n".join(errors))
    return Results(directory)
