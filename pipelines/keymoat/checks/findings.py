"""What `verify` found, gathered by place, and its report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..support.terminal import count_of
from ..tracing.snapshots import REGISTERS, Snapshot
from .allow_list import Allowance
from .places import DEAD_FRAMES, Place, places_in
from .ranges import joined, without

DEPENDS = "depends on the key"
_SHOWN = 4


def _few(items: Sequence[str], separator: str, *, in_full: bool) -> str:
    hidden = 0 if in_full or len(items) <= _SHOWN + 1 else len(items) - _SHOWN
    return separator.join(
        [*items[: len(items) - hidden], *([f"and {hidden} more"] if hidden else [])]
    )


@dataclass
class Finding:
    place: Place
    # The addresses that have each fault, at any stop.
    faults: dict[str, set[range]] = field(default_factory=lambda: defaultdict(set))
    # The number of bytes at each stop.
    stops: Counter[str] = field(default_factory=Counter)

    @property
    def size(self) -> int:
        return max(self.stops.values())

    @property
    def is_copy(self) -> bool:
        return set(self.faults) != {DEPENDS}

    @property
    def is_in_live_frame(self) -> bool:
        return self.place.region == "stack" and self.place.name not in ("", DEAD_FRAMES)

    def describe(self, *, in_full: bool) -> str:
        copies = {fault: joined(each) for fault, each in self.faults.items() if fault != DEPENDS}
        others = without(
            self.faults.get(DEPENDS, ()), (r for each in copies.values() for r in each)
        )
        runs = [
            (fault == DEPENDS, run.start, len(run), fault)
            for fault, each in (copies | {DEPENDS: others}).items()
            for run in each
        ]
        lines = [
            f"{count_of(size, 'byte'):>10}{f' at {start:#x}' if start < REGISTERS else ''}: {fault}"
            for _, start, size, fault in sorted(runs)
        ]
        stops = _few(list(self.stops), "; ", in_full=in_full)
        return f"leak: {self.place}\n  at {stops}\n  " + _few(lines, "\n  ", in_full=in_full)


class Findings:
    def __init__(self) -> None:
        self._by_place: dict[Place, Finding] = {}
        self.scope = ""
        self.notes: list[str] = []

    def add(
        self, stop: str, snapshot: Snapshot, dependent: Iterable[range], copies: Mapping[range, str]
    ) -> None:
        faults = dict.fromkeys(without(dependent, copies), DEPENDS)
        faults |= {run: f"a copy of {what}" for run, what in copies.items()}
        here = defaultdict(list)
        for run, fault in faults.items():
            for place, part in places_in(snapshot, run):
                self._by_place.setdefault(place, Finding(place)).faults[fault].add(part)
                here[place].append(part)
        for place, parts in here.items():
            self._by_place[place].stops[stop] += sum(map(len, joined(parts)))

    def add_copies(self, stop: str, place: Place, copies: Mapping[range, str]) -> None:
        for run, what in copies.items():
            finding = self._by_place.setdefault(place, Finding(place))
            finding.faults[f"a copy of {what}"].add(run)
        if copies:
            self._by_place[place].stops[stop] = sum(map(len, joined(copies)))

    def _allowance(self, finding: Finding, allow_list: Sequence[Allowance]) -> Allowance | None:
        """An entry for all live frames, or for any name, bounds the sum of those that it covers."""
        for entry in allow_list:
            sharing = [finding]
            if finding.is_in_live_frame and entry.names("live frames"):
                own = (each for each in self.all() if each.place.program == finding.place.program)
                sharing = [each for each in own if each.is_in_live_frame]
            elif not entry.names(finding.place.name):
                continue
            size = max(sum((each.stops for each in sharing), Counter()).values())
            if entry.covers(finding.place.region, size, is_copy=finding.is_copy):
                return entry
        return None

    def all(self) -> list[Finding]:
        return [self._by_place[place] for place in sorted(self._by_place)]

    def leaks(self, allow_list: Sequence[Allowance]) -> list[Finding]:
        return [each for each in self.all() if not self._allowance(each, allow_list)]

    def report(self, allow_list: Sequence[Allowance], *, in_full: bool) -> str:
        leaks = self.leaks(allow_list)
        allowed = [
            (each, entry) for each in self.all() if (entry := self._allowance(each, allow_list))
        ]
        lines = [each.describe(in_full=in_full) + "\n" for each in leaks]
        lines += [
            f"allowed: {each.place}: {count_of(each.size, 'byte')}, {entry.reason} ({entry.source})"
            for each, entry in allowed
        ]
        unused = [entry for entry in allow_list if all(entry is not used for _, used in allowed)]
        lines += [f"note: the entry at {entry.source} allowed nothing" for entry in unused]
        lines += [f"note: {note}" for note in self.notes]
        size = count_of(sum(each.size for each in leaks), "readable byte")
        verdict = (
            f"FAILED: {size} in {count_of(len(leaks), 'place')}" if leaks else "passed: no leak"
        )
        return "\n".join([*lines, f"{verdict} ({self.scope})"])
