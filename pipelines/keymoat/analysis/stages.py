"""From linked bitcode to facts, relations, a summary and rewritten bitcode."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..formats.listings import write_listings
from ..formats.relations import read_derived, write_audit
from ..formats.results import (
    DRAFTED_MODELS,
    FOLDERS,
    FORMAT,
    MESSAGES,
    NEEDED,
    NOTES,
    REPORT,
    SUMMARY,
    Results,
    made_by_keymoat,
)
from ..formats.rule_files import stale_hints
from ..formats.summaries import seal_note
from ..review import exposure
from ..support import layout
from ..support.errors import KeymoatError, fail, run_tool
from ..support.files import locked, remove, scratch
from ..support.terminal import say
from . import libraries
from .engine import Analyser
from .messages import drafted_models, messages
from .request import DEFAULT_MODE, Request

OnStage = Callable[[str], None]


@dataclass(frozen=True)
class Unit:
    name: str
    is_library: bool
    bitcode: Path
    has_linker_script: bool
    soname: str
    shared_libraries: Sequence[Path]


def _write_notes(
    unit: Unit, uses: Sequence[libraries.Use], derived: Path, stem: Path, *, seals: bool
) -> None:
    """What the unit's link adds to it: its own summary, and what it expects of others'."""
    notes = [use.summary.expectations(use.functions) for use in uses]
    notes += [seal_note()] if seals else []
    if unit.is_library:
        notes.append(libraries.summary_of(unit.name, unit.soname, derived).as_notes())
    stem.with_suffix(NOTES).write_bytes(b"".join(notes))
    # A library that the linker finds no use for would not be there to be checked.
    needed = "".join(f"{use.functions[0]}\n" for use in uses)
    stem.with_suffix(NEEDED).write_text(needed, encoding="utf-8")


def _derive(
    units: Sequence[Unit], request: Request, draft: Path, on_stage: OnStage
) -> tuple[list[str], list[str]]:
    facts, derived, relations, listings, bitcode = folders = [draft / name for name in FOLDERS]
    for folder in folders:
        folder.mkdir()
    analyser = Analyser(request.engine, request.rules, draft, request.analysis)
    seconds: dict[str, float] = {}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        on_stage(f"{len(seconds) + 1} of 3: {name}")
        start = time.perf_counter()
        yield
        seconds[name] = round(time.perf_counter() - start, 3)

    with stage("extract"):
        kinds = {True: "library", False: "executable"}
        inputs = (part for u in units for part in (u.name, kinds[u.is_library], str(u.bitcode)))
        run_tool([layout.EXTRACT, facts, *inputs])
        request.write_facts(facts, has_linker_script=any(u.has_linker_script for u in units))
        linked = [(unit.name, unit.shared_libraries) for unit in units]
        uses = libraries.uses_of(linked, facts, request.codec or DEFAULT_MODE)
        libraries.write_uses([use for each in uses for use in each], units[0].name, facts)
        (facts / "format").write_text(f"{FORMAT}\n", encoding="utf-8")
    with stage("analyze"):
        analyser.run(facts, derived, request.budget)
    errors, warnings = messages(derived)
    has_library = any(unit.is_library for unit in units)
    errors[:0] = stale_hints(derived, request.rules, has_library=has_library)
    figures = {name: int(value) for name, value in read_derived(derived, "figure")}
    errors += [] if errors else exposure.breaches(request.limits, facts, derived, figures)
    if models := drafted_models(derived):
        (relations / DRAFTED_MODELS).write_text(models, encoding="utf-8")
    with stage("instrument"):
        if errors:
            (derived / "clones.csv").touch()
        else:
            pairs = (p for at, u in enumerate(units) for p in (u.bitcode, bitcode / f"{at}.bc"))
            exact = ["--exact"] if request.audit else []
            warnings += sorted(
                set(run_tool([layout.INSTRUMENT, *exact, derived, *pairs]).splitlines())
            )
            for at, unit in enumerate(units):
                _write_notes(unit, uses[at], derived, bitcode / str(at), seals=request.seal)

    write_audit(derived, relations)
    write_listings(facts, derived, listings)
    (listings / MESSAGES).write_text(json.dumps([*errors, *warnings]), encoding="utf-8")
    figures["replicated_functions"] = len({tuple(r[:3]) for r in read_derived(derived, "clones")})
    figures |= {"errors": len(errors), "warnings": len(warnings)}
    counts = dict(sorted(figures.items()))
    summary = {"format": FORMAT, "analysis": analyser.analysis, **counts, "seconds": seconds}
    (draft / SUMMARY).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")
    return errors, warnings


def _publish(draft: Path, directory: Path) -> None:
    """The summary goes first and comes last, so only a complete folder has one."""
    for name in SUMMARY, REPORT, *reversed(FOLDERS):
        if (directory / name).exists():
            (directory / name).rename(draft / f"old {name}")
    for name in *FOLDERS, SUMMARY:
        (draft / name).rename(directory / name)


@contextmanager
def claimed(directory: Path) -> Iterator[None]:
    """Locks a folder for results. If that is new and gets none, it is removed again."""
    is_new = not directory.exists()
    with locked(directory):
        try:
            for name in *FOLDERS, SUMMARY, REPORT:
                if (directory / name).exists() and not made_by_keymoat(directory):
                    cause = "keymoat did not write this, and will not replace it"
                    raise fail(cause, directory / name)
            yield
        finally:
            if is_new and not made_by_keymoat(directory):
                remove(directory)


def analyze(
    units: Sequence[Unit], request: Request, directory: Path, on_stage: OnStage = lambda _: None
) -> Results:
    """Fills `directory`. Errors in the program still leave its relations there, to be read."""
    with claimed(directory), scratch(directory) as draft:
        errors, warnings = _derive(units, request.for_its_mode(), draft, on_stage)
        _publish(draft, directory)
    if (models := directory / "relations" / DRAFTED_MODELS).exists():
        (errors or warnings).append(f"keymoat: a draft of the missing models is in {models}")
    for warning in warnings:
        say(warning)
    if errors:
        raise KeymoatError("\n".join(errors))
    return Results(directory)
