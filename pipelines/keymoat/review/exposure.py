"""How much code can run with a key open, and whether that is within the user's limits."""

import fnmatch
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from ..formats.limits import Limit, MostExposed, NeverOpens
from ..formats.names import is_file
from ..formats.relations import read_derived, read_facts, read_if_derived, unescape
from ..formats.results import Results
from ..support.errors import fail
from ..support.terminal import count_of
from . import spread
from .trails import Trails, in_one_line

_NAMES_SHOWN, _BREACHES_SHOWN = 12, 10


def _percent(figures: Mapping[str, int]) -> float:
    return 100 * figures["exposed_operations"] / (figures["memory_operations"] or 1)


def _share(figures: Mapping[str, int]) -> str:
    counts = "{exposed_operations:,} of {memory_operations:,} loads and stores".format(**figures)
    return f"{_percent(figures):.1f}% of the code can run with a key open ({counts})"


def _some(names: Sequence[str]) -> str:
    hidden = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {hidden:,} more" if hidden > 0 else "")


def open_readers(derived: Path) -> str | None:
    """The cause of a warning. Those with most such lines that touch no secret are named first."""
    lines = {tuple(row[:3]) for row in read_if_derived(derived, "open_readers")}
    crypto = {tuple(row[:3]) for row in read_derived(derived, "crypto_operations")}
    parsing = Counter(function for _, _, function in lines - crypto)
    readers = sorted({each[2] for each in lines}, key=lambda each: (-parsing[each], each))
    who = f"{len(readers):,} functions read" if readers[1:] else "1 function reads"
    cause = f"{who} outside input and can run with a key open: {_some(readers)}"
    return cause if readers else None


def verdict(results: Results, name: str) -> list[str]:
    lines = [f"keymoat: {name}: {_share(results.summary)}"]
    if cause := open_readers(results.derived):
        listed = results.directory / "relations" / "open_readers.csv"
        lines += [f"keymoat: warning: {cause}", f"  a bug there can read secrets; see {listed}"]
    return lines


class _Judge:
    def __init__(self, facts: Path, derived: Path) -> None:
        self._facts = facts
        self._derived = derived
        self._open = sorted(
            read_derived(derived, "open_functions"), key=lambda r: (r[0], int(r[1]))
        )

    @cached_property
    def _trails(self) -> Trails:
        return Trails(self._derived)

    @cached_property
    def _causes(self) -> dict[tuple[str, str], list[list[str]]]:
        causes = defaultdict(list)
        for function, domain, *rest in sorted(read_derived(self._derived, "open_cause")):
            causes[function, domain].append(rest)
        return causes

    @cached_property
    def _functions(self) -> list[tuple[str, str]]:
        """The file and the name of each that has a body."""
        defined = {number for number, _ in read_facts(self._facts, "function_body")}
        paths = {row[0]: row[1] for row in read_facts(self._facts, "source_file")}
        files = {n: paths[f] for n, f, _ in read_facts(self._facts, "source_line") if n in defined}
        names = read_facts(self._facts, "source_name")
        return [(unescape(files[number]), name) for number, name in names if number in files]

    def _why(self, function: str, domain: str) -> list[str]:
        """The calls from `function` to the nearest secret of `domain`, and that one's chain."""
        queue: deque[tuple[str, list[str]]] = deque([(function, [])])
        seen = {function}
        while queue:
            here, steps = queue.popleft()
            causes = self._causes[here, domain]
            stops = [int(stop) for _, _, kind, _, stop in causes if kind == "touches"]
            if chain := self._trails.shortest(stops, domain) or self._trails.shortest(stops):
                at = (c for c in causes if self._trails.stops.get(int(c[4])) == chain[-1])
                file, line, *_ = next(at, causes[0])
                last = f"{file}:{line} '{here}' touches '{chain[-1].what}'"
                return [
                    f"  open because: {' -> '.join([*steps, last])}",
                    f"  secret because: {in_one_line(chain)}",
                ]
            for file, line, kind, other, _ in causes:
                if other and other not in seen:
                    seen.add(other)
                    queue.append((other, [*steps, f"{file}:{line} '{here}' {kind} '{other}'"]))
        return []

    def _unmatched(self, limit: NeverOpens) -> Iterator[str]:
        """A limit that matches nothing would hold for ever."""
        for pattern in limit.files:
            if not any(is_file(file, [pattern]) for file, _ in self._functions):
                yield f"the program has no code in a file {pattern!r}"
        names = [n for file, n in self._functions if not limit.files or is_file(file, limit.files)]
        for pattern in limit.functions:
            if names and not fnmatch.filter(names, pattern):
                yield f"the program has no function {pattern!r}" + " there" * bool(limit.files)
        known = self._trails.domains_of(self._trails.stops)
        for domain in sorted(set(limit.domains) - known):
            yield f"the program has no domain {domain!r}, only {', '.join(sorted(known))}"

    def never_opens(self, limit: NeverOpens) -> list[str]:
        if unmatched := [str(fail(cause, limit.place)) for cause in self._unmatched(limit)]:
            return unmatched
        found = [
            (f"{file}:{line}", function, domain)
            for file, line, function, domain, reason in self._open
            if domain and domain in (limit.domains or [domain])
            if reason != "nested" or not limit.may_inherit
            if not limit.files or is_file(unescape(file), limit.files)
            if any(fnmatch.fnmatchcase(function, each) for each in limit.functions or "*")
        ]
        errors = []
        for place, function, domain in found[:_BREACHES_SHOWN]:
            cause = f"'{function}' can run with '{domain}' open, which {limit.place} forbids"
            errors.append("\n".join([str(fail(cause, place)), *self._why(function, domain)]))
        if others := list(dict.fromkeys(function for _, function, _ in found[_BREACHES_SHOWN:])):
            cause = f"so can {count_of(len(others), 'more function')}: {_some(others)}"
            errors.append(str(fail(cause, limit.place)))
        return errors

    def most_exposed(self, limit: MostExposed, figures: Mapping[str, int]) -> list[str]:
        if _percent(figures) <= limit.percent:
            return []
        sizes: Counter[str] = Counter()
        for _, _, function, operation, count in sorted(read_derived(self._derived, "exposed_code")):
            sizes[function] += int(count) * (operation != "call")
        lines = [
            str(fail(f"{_share(figures)}, and the limit is {limit.percent:g}%", limit.place)),
            "  the most in: " + ", ".join(f"{name} ({n:,})" for name, n in sizes.most_common(5)),
        ]
        for flow in spread.rank(self._trails)[:1]:
            chain = self._trails.shortest(self._trails.buffers[flow.end])
            lines.append(f"  the widest spread: {in_one_line(chain)}")
        if not lines[2:]:
            [(largest, _)] = sizes.most_common(1)
            lines += self._why(largest, max(row[3] for row in self._open if row[2] == largest))
        return ["\n".join([*lines, "  `keymoat spread` suggests tags that would cut the flows"])]


def breaches(
    limits: Sequence[Limit], facts: Path, derived: Path, figures: Mapping[str, int]
) -> list[str]:
    judge, errors = _Judge(facts, derived), []
    for limit in limits:
        if isinstance(limit, NeverOpens):
            errors += judge.never_opens(limit)
        else:
            errors += judge.most_exposed(limit, figures)
    return errors
