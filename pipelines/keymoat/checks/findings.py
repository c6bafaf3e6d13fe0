"""What `verify` found, gathered by place, and its report."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..support.terminal import count_of
from ..tracing.snapshots import REGISTERS, Snapshot
from .allow_list import Allowance
from .places import Place, place_of
from .secrets import runs_of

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
    # What is wrong with each byte.
    addresses: dict[int, str] = field(default_factory=dict)
    # The number of bytes at each stop.
    stops: dict[str, int] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return max(self.stops.values())

    def allowance_in(self, allow_list: Sequence[Allowance]) -> Allowance | None:
        is_copy = set(self.addresses.values()) != {DEPENDS}
        return next(
            (a for a in allow_list if a.covers(self.place, self.size, is_copy=is_copy)), None
        )

    def describe(self, *, in_full: bool) -> str:
        by_fault = defaultdict(list)
        for address, fault in self.addresses.items():
            by_fault[fault].append(address)
        runs = [
            (fault == DEPENDS, run.start, len(run), fault)
            for fault, each in by_fault.items()
            for run in runs_of(each)
        ]
        lines = [
            f"{count_of(size, 'byte'):>10}{f' at {start:#x}' if start < REGISTERS else ''}: {fault}"
            for _, start, size, fault in sorted(runs)
        ]
        stops = _few(list(self.stops), ", ", in_full=in_full)
        return f"leak: {self.place}\n  at {stops}\n  " + _few(lines, "\n  ", in_full=in_full)


class Findings:
    def __init__(self) -> None:
        self._by_place: dict[Place, Finding] = {}
        self.scope = ""
        self.notes: list[str] = []

    def add(self, stop: str, snapshot: Snapshot, faults: Mapping[int, str]) -> None:
        # A place seldom changes within a run of bytes, and finding one is slow.
        pending = runs_of(faults)
        while pending:
            run = pending.pop()
            place = place_of(snapshot, run[0])
            if place != place_of(snapshot, run[-1]):
                pending += [run[: len(run) // 2], run[len(run) // 2 :]]
                continue
            finding = self._by_place.setdefault(place, Finding(place))
            finding.stops[stop] = finding.stops.get(stop, 0) + len(run)
            for address in run:
                if finding.addresses.get(address, DEPENDS) == DEPENDS:
                    finding.addresses[address] = faults[address]

    def all(self) -> list[Finding]:
        return [self._by_place[place] for place in sorted(self._by_place)]

    def leaks(self, allow_list: Sequence[Allowance]) -> list[Finding]:
        return [each for each in self.all() if not each.allowance_in(allow_list)]

    def report(self, allow_list: Sequence[Allowance], *, in_full: bool) -> str:
        leaks = self.leaks(allow_list)
        allowed = [(each, entry) for each in self.all() if (entry := each.allowance_in(allow_list))]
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
