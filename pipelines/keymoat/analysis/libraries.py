"""Summaries on their way into an analysis, from the libraries of a link, and out of one."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..formats.relations import read_derived, read_facts, unescape, write_facts
from ..formats.summaries import Summary, read_summary
from ..support import layout

# These have a domain as their detail.
_ABOUT_DOMAINS = {"secret", "key", "accepted", "protected", "shows_secret"}


@dataclass(frozen=True)
class Use:
    """The functions of a hardened library that a unit calls."""

    summary: Summary
    functions: list[str]


def _defined_in(library: Path) -> set[str]:
    command = [layout.NM, "--dynamic", "--defined-only", "-j", str(library)]
    listed = subprocess.run(command, capture_output=True, check=False).stdout.split()
    return {name.partition(b"@")[0].decode(errors="replace") for name in listed}


def _imports(facts: Path, name: str) -> set[str]:
    units = {number for number, each, _ in read_facts(facts, "unit") if unescape(each) == name}
    bodies = {row[0] for row in read_facts(facts, "function_body")}
    functions = read_facts(facts, "function")
    return {row[1] for row in functions if row[3] in units and row[0] not in bodies}


def uses_of(unit: str, libraries: Sequence[Path], facts: Path) -> list[Use]:
    """`libraries` are the shared ones of its link, in order. The first to define a name has it."""
    summaries = {path: read_summary(path) for path in libraries}
    if not any(summaries.values()):
        return []
    left, uses = _imports(facts, unit), []
    for path, summary in summaries.items():
        called = left & _defined_in(path)
        left -= called
        if summary and (functions := sorted(called & summary.functions.keys())):
            uses.append(Use(summary, functions))
    return uses


def _local_names(uses: Sequence[Use]) -> dict[str, str]:
    """What this analysis calls each domain of the libraries. Two of one name stay apart."""
    names: dict[str, str] = {}
    for use in uses:
        for domain, shared in use.summary.domains.items():
            names.setdefault(shared, shared if domain in names.values() else domain)
    return names


def write_uses(uses: Sequence[Use], first_unit: str, facts: Path) -> None:
    names = _local_names(uses)
    rows = set()
    for use in uses:
        domains = {own: names[shared] for own, shared in use.summary.domains.items()}
        for function in use.functions:
            for claim, port, detail in use.summary.functions[function]:
                local = domains.get(detail, "") if claim in _ABOUT_DOMAINS else detail
                rows.add((use.summary.library, function, claim, port, local))
    write_facts(facts, "linked_claim", sorted(rows))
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
