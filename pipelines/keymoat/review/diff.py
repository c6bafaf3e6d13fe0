"""`keymoat diff`: what a change has declassified or exposed.

Lines shift and files move, so everything is counted by function.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..formats.relations import read_audit, read_facts
from ..formats.results import Results, made_by_keymoat
from ..support.errors import fail
from ..support.terminal import count_of, printable

_Key = tuple[str, ...]
_Rows = list[dict[str, str]]
_PLACES_SHOWN = 4


@dataclass(frozen=True, order=True)
class Change:
    """`kind` is "declassified", "exposed", "domain", "unprotected", "removed" or "renamed"."""

    kind: str
    function: str
    what: str
    old: int
    new: int
    places: tuple[str, ...] = ()

    @property
    def is_worse(self) -> bool:
        is_more = self.kind in ("declassified", "exposed", "domain") and self.new > self.old
        return is_more or self.kind == "unprotected"

    def __str__(self) -> str:
        places = ", ".join(self.places[:_PLACES_SHOWN])
        places += f" and {len(self.places) - _PLACES_SHOWN} more" * (
            len(self.places) > _PLACES_SHOWN
        )
        counts = f" ({self.old} -> {self.new})" if self.old + self.new > 1 else ""
        line = f"{'error' if self.is_worse else 'note'}: {self.function or 'file scope'}: "
        return printable(line + self.what + counts + (places and f", at {places}"))


@dataclass
class _Function:
    counts: Counter[_Key] = field(default_factory=Counter)
    places: dict[_Key, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, key: _Key, row: dict[str, str], amount: int = 1) -> None:
        self.counts[key] += amount
        place = f"{row['file']}:{row['line']}"
        if row["file"] and place not in self.places[key]:
            self.places[key].append(place)


def _functions(results: Results) -> dict[str, _Function]:
    if results.summary.get("errors") != 0:
        raise fail("this analysis found errors, so its results are no build's", results.directory)
    functions: dict[str, _Function] = defaultdict(_Function)

    def rows(relation: str) -> _Rows:
        return read_audit(results.directory / "relations", relation)

    for row in rows("declassified"):
        functions[row["function"]].add(("declassified", row["name"], row["reason"]), row)
    for row in rows("exposed_code"):
        functions[row["function"]].add(("exposed",), row, int(row["operations"]))
    for row in rows("gates"):
        each, key = functions[row["function"]], ("domain", row["domain"])
        if row["domain"]:
            each.add(key, row, key not in each.counts)
    for row in rows("secret_buffers"):
        each, buffer = functions[row["function"]], ("secret", row["name"])
        each.add(buffer, row, buffer not in each.counts)
    return functions


def _domains(function: _Function) -> set[_Key]:
    return {key for key in function.counts if key[0] == "domain"}


def _words(key: _Key, *, is_more: bool) -> str:
    match key:
        case "declassified", name, reason:
            subject = f"'{name}'" if name else "a value"
            return f"{subject} is declassified {'' if is_more else 'less '}as {reason}"
        case "domain", domain:
            return f"its gates {'now' if is_more else 'no longer'} open '{domain}'"
    return f"{'more' if is_more else 'fewer'} operations can run with a key open"


def _changes(name: str, old: _Function, new: _Function) -> list[Change]:
    # A function that gains its first gate is not thereby opened to a further domain.
    has_other_domains = _domains(old) and _domains(new)
    return [
        Change(key[0], name, _words(key, is_more=after > before), before, after, tuple(places))
        for key in old.counts | new.counts
        for before, after, places in [(old.counts[key], new.counts[key], new.places[key])]
        if before != after
        if {"domain": has_other_domains, "secret": False}.get(key[0], True)
    ]


def _lost_buffers(
    function: str, old: _Function, new: _Function, is_there: Callable[[str, str], bool]
) -> Iterator[Change]:
    for key in old.counts - new.counts:
        if key[0] == "secret" and is_there(function, key[1]):
            yield Change("unprotected", function, f"'{key[1]}' is no longer a secret buffer", 1, 0)
        elif key[0] == "secret":
            yield Change("removed", function, f"the secret buffer '{key[1]}' is gone", 1, 0)


def _is_still_there(results: Results) -> Callable[[str, str], bool]:
    """Tells whether a function still has a buffer of some name. Without facts, it may."""
    facts = results.directory / "facts"
    if not made_by_keymoat(results.directory):
        return lambda _function, _name: True
    known = {(row[0], row[1]) for row in read_facts(facts, "source_variable")}
    functions = {row[1].partition(".")[0] for row in read_facts(facts, "function")}
    fields = {f"{row[0]}.{row[1]}" for row in read_facts(facts, "struct_field")}

    def is_there(function: str, name: str) -> bool:
        if name.isidentifier():
            return any(name == n and function in ("", scope) for scope, n in known)
        return name in fields if "." in name else function in {"", *functions}

    return is_there


def compare(old_results: Results, new_results: Results) -> list[Change]:
    """The changes for the worse come first."""
    old, new = _functions(old_results), _functions(new_results)
    changes, is_there = [], _is_still_there(new_results)
    gone = sorted(old.keys() - new.keys())
    for name in sorted(new.keys() - old.keys()):
        if twin := next((each for each in gone if old[each].counts == new[name].counts), None):
            gone.remove(twin)
            old[name] = old.pop(twin)
            changes.append(Change("renamed", name, f"it seems to be '{twin}', renamed", 0, 0))
    for name in old.keys() | new.keys():
        changes += _changes(name, old[name], new[name])
        changes += _lost_buffers(name, old[name], new[name], is_there)
    return sorted(changes, key=lambda change: (not change.is_worse, change))


def describe(changes: list[Change]) -> str:
    worse = sum(change.is_worse for change in changes)
    verdict = f"FAILED: {count_of(worse, 'change')} to review"
    passed = "passed: nothing more is declassified or exposed"
    return "\n".join([*map(str, changes), verdict if worse else passed])
