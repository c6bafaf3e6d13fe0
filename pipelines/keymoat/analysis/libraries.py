"""Summaries on their way into an analysis, from the libraries of a link, and out of one."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..formats.relations import read_derived, read_facts, unescape, write_facts
from ..formats.summaries import Summary, read_summary
from ..support import layout


@dataclass(frozen=True)
class Use:
    """The functions of a hardened library that a unit calls."""

    summary: Summary
    functions: list[str]


def _defined_in(library: Path) -> set[str]:
    command = [layout.NM, "--dynamic", "--defined-only", "-j", str(library)]
    listed = subprocess.run(command, capture_output=True, check=False).stdout.split()
    return {name.partition(b"@")[0].decode(errors="replace") for name in listed}


def _imports(facts: Path) -> dict[str, set[str]]:
    """The functions that each unit declares, by its name."""
    units = {number: unescape(name) for number, name, _ in read_facts(facts, "unit")}
    bodies = {row[0] for row in read_facts(facts, "function_body")}
    imports = defaultdict(set)
    for function, name, _, unit in read_facts(facts, "function"):
        if function not in bodies:
            imports[units[unit]].add(name)
    return imports


def uses_of(units: Sequence[tuple[str, Sequence[Path]]], facts: Path, mode: str) -> list[list[Use]]:
    """Each unit comes with the shared libraries of its link. The first to define a name has it."""
    paths = dict.fromkeys(path for _, libraries in units for path in libraries)
    summaries = {path: read_summary(path, mode) for path in paths}
    if not any(summaries.values()):
        return [[] for _ in units]
    imports, defined = _imports(facts), {path: _defined_in(path) for path in paths}

    def uses(left: set[str], libraries: Sequence[Path]) -> Iterator[Use]:
        for path in libraries:
            called, left, summary = left & defined[path], left - defined[path], summaries[path]
            if summary and (functions := sorted(called & summary.functions.keys())):
                yield Use(summary, functions)

    return [list(uses(imports[name], libraries)) for name, libraries in units]


def _local_names(uses: Sequence[Use]) -> dict[str, str]:
    """What this analysis calls each domain of the libraries. Two of one name stay apart."""
    names: dict[str, str] = {}
    for use in uses:
        for domain, shared in use.summary.domains.items():
            names.setdefault(shared, shared if domain in names.values() else domain)
    return names


def write_uses(uses: Sequence[Use], first_unit: str, facts: Path) -> None:
    names = _local_names(uses)
    claims, aliases = set(), set()
    for use in uses:
        library, functions = use.summary.library, use.summary.functions
        claims |= {(library, name, *claim) for name in use.functions for claim in functions[name]}
        aliases |= {(library, own, names[shared]) for own, shared in use.summary.domains.items()}
    write_facts(facts, "linked_claim", sorted(claims))
    write_facts(facts, "linked_alias", sorted(aliases))
    linked = [(own, shared, at) for at, (shared, own) in enumerate(sorted(names.items()))]
    write_facts(facts, "linked_domain", linked)
    # A library's file name changes with each release, and its domains must not.
    write_facts(facts, "domain_owner", [(re.sub(r"\.so\b.*|\s", "", first_unit),)])


def summary_of(unit: str, soname: str, derived: Path) -> Summary:
    functions = defaultdict(list)
    for row in sorted(read_derived(derived, "library_claim")):
        library, function, *claim = map(unescape, row)
        if library == unit:
            functions[function].append(claim)
    domains = {domain: name for domain, _, name in read_derived(derived, "plan_domain_name")}
    return Summary(soname, domains, dict(functions))
