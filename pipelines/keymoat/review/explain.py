"""`keymoat explain`: why a buffer or a line is secret, or why it is public; where domains meet."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..formats.names import is_file
from ..formats.relations import read_derived, read_facts, read_if_derived
from ..formats.results import Results
from ..support.errors import fail
from .terms import MEETINGS, RELEASES
from .trails import Stop, Trails

# Whether a file, line, function and name are what the user asked about.
_Question = Callable[[str, int, str, str], bool]


@dataclass(frozen=True)
class Explanation:
    """`kind` is "secret", "public" or "meeting"."""

    kind: str
    text: str
    chain: list[Stop] = field(default_factory=list)

    def __str__(self) -> str:
        width = max((len(stop.place) for stop in self.chain), default=0)
        steps = [
            f"  {s.place:{width}}  {s.what}{s.function and f'  (in {s.function})'}"
            for s in self.chain
        ]
        return "\n".join([f"{self.text}:", *steps]) if steps else self.text


def _question(subject: str) -> _Question:
    if found := re.fullmatch(r"(.+):([0-9]{1,9})", subject):
        return lambda file, line, _function, _name: (
            line == int(found[2]) and is_file(file, [found[1]])
        )
    scope, _, wanted = subject.rpartition(":")
    return lambda _file, _line, function, name: name == wanted and scope in ("", function)


def _exists(facts: Path, is_asked: _Question) -> bool:
    if any(is_asked("", -1, row[0], row[1]) for row in read_facts(facts, "source_variable")):
        return True
    files = {row[0]: row[1] for row in read_facts(facts, "source_file")}
    lines = {(file, line) for _, file, line in read_facts(facts, "source_line")}
    return any(is_asked(files.get(file, ""), int(line), "", "") for file, line in lines)


def _secrets(trails: Trails, is_asked: _Question, derived: Path) -> list[Explanation]:
    """One chain for each buffer that is meant, and domain; or for each that a pointer leads to; or
    else one for the nearest step."""
    is_divided = len(trails.domains_of(trails.stops)) > 1
    goals = [
        (f"{s.place}: '{s.what}' is secret" + (domain and f" in '{domain}'"), numbers, domain)
        for s, numbers in sorted(trails.buffers.items())
        if is_asked(s.file, s.line, s.function, s.what)
        for domain in (sorted(trails.domains_of(numbers)) if is_divided else [""])
    ]
    pointees = {
        (variable, trails.stops[int(stop)])
        for function, variable, stop in read_if_derived(derived, "pointer_stop")
        if is_asked("", -1, function, variable) and int(stop) in trails.stops
    }
    goals = goals or [
        (f"'{name}' points to a secret, from {s.place}", trails.buffers[s], "")
        for name, s in sorted(pointees)
    ]
    steps = [n for n, s in trails.stops.items() if is_asked(s.file, s.line, s.function, s.what)]
    goals = goals or [("a secret gets there", steps, "")]
    chains = ((title, trails.shortest(numbers, domain)) for title, numbers, domain in goals)
    return [Explanation("secret", title, chain) for title, chain in chains if chain]


def _in_order(derived: Path, relation: str) -> list[list[str]]:
    return sorted(read_derived(derived, relation), key=lambda row: (row[0], int(row[1]), row[2:]))


def _meetings(derived: Path, is_asked: _Question, subject: str) -> list[Explanation]:
    found = []
    for file, line, function, name, domain, other, reason in _in_order(derived, "domain_meetings"):
        if is_asked(file, int(line), function, name) or subject in (domain, other):
            words = {"function": function, "name": name, "domain": domain, "other": other}
            text = MEETINGS.get(reason, "").format(**words)
            found.append(Explanation("meeting", f"{file}:{line}: {text}"))
    return found


def _releases(derived: Path, is_asked: _Question) -> list[Explanation]:
    found = []
    for file, line, function, name, reason in _in_order(derived, "declassified"):
        if is_asked(file, int(line), function, name):
            what = f"'{name}'" if name else "it"
            text = f"{file}:{line}: {what} is public: {RELEASES.get(reason, reason)}"
            found.append(Explanation("public", text))
    return found


def explain(results: Results, subject: str) -> list[Explanation]:
    """`subject` is NAME, FUNCTION:NAME, FILE:LINE or DOMAIN."""
    is_asked, derived = _question(subject), results.derived
    trails = Trails(derived)
    found = _secrets(trails, is_asked, derived) + _meetings(derived, is_asked, subject)
    if not found and subject in trails.domains_of(trails.stops):
        found.append(Explanation("meeting", f"the domain '{subject}' meets no other"))
    if found := found + _releases(derived, is_asked):
        return found
    if not _exists(results.directory / "facts", is_asked):
        raise fail(f"the program has no variable or line of code {subject!r}", results.directory)
    text = f"{subject} is public: no data flows there from a tagged secret or its origins"
    return [Explanation("public", text)]
