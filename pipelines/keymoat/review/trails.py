"""Why something is secret: the shortest chain of source lines from a tag to it."""

from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..formats.relations import read_derived


@dataclass(frozen=True, order=True)
class Stop:
    file: str
    line: int
    function: str
    kind: str
    what: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def in_one_line(chain: Sequence[Stop]) -> str:
    return " -> ".join(f"{stop.place} {stop.what}" for stop in chain)


class Trails:
    def __init__(self, derived: Path) -> None:
        self._domains: dict[int, set[str]] = defaultdict(set)
        for number, domain in read_derived(derived, "trail_domain"):
            self._domains[int(number)].add(domain)
        self.stops: dict[int, Stop] = {}
        # The members of a union share a number.
        self.buffers: dict[Stop, list[int]] = defaultdict(list)
        for number, file, line, *words in sorted(read_derived(derived, "trail_stop")):
            stop = self.stops[int(number)] = Stop(file, int(line), *words)
            if stop.kind == "buffer":
                self.buffers[stop].append(int(number))
        self._trees: dict[str | None, dict[int, int | None]] = {}
        self._next = defaultdict(list)
        for start, end in sorted((int(a), int(b)) for a, b in read_derived(derived, "trail")):
            self._next[start].append(end)

    def domains_of(self, numbers: Collection[int]) -> set[str]:
        return {domain for number in numbers for domain in self._domains.get(number, [])}

    def shortest(self, goals: Collection[int], domain: str | None = None) -> list[Stop]:
        """The chain with the fewest lines that ends at one of `goals`; empty if there is none."""
        previous = self.tree(domain)
        end = next(filter(set(goals).__contains__, previous), None)
        return [] if end is None else self._chain(end, previous)

    def tree(self, domain: str | None = None) -> dict[int, int | None]:
        """The stop before each one on its shortest chain, with the nearest stops first."""
        if domain in self._trees:
            return self._trees[domain]
        tags = sorted(number for number, stop in self.stops.items() if stop.kind == "tag")
        queue: deque[tuple[int, int | None]] = deque((tag, None) for tag in tags)
        previous = self._trees[domain] = {}
        while queue:
            here, before = queue.popleft()
            if here in previous or (domain and domain not in self._domains.get(here, [domain])):
                continue
            previous[here] = before
            for there in self._next[here]:
                is_free = self._place(there) == self._place(here)
                (queue.appendleft if is_free else queue.append)((there, here))
        return previous

    def _place(self, number: int) -> str | None:
        return self.stops[number].place if number in self.stops else None

    def _chain(self, end: int, previous: dict[int, int | None]) -> list[Stop]:
        """One stop for each line: the last step there, but never in place of a tag or buffer."""
        chain: list[Stop] = []
        at: int | None = end
        while at is not None:
            stop = self.stops.get(at)
            if stop and (stop.kind != "step" or not chain or chain[-1].place != stop.place):
                chain.append(stop)
            at = previous[at]
        return chain[::-1]
