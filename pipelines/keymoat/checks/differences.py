"""Which bytes depend on the key: those that repeat under each key, and differ between keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_

from ..tracing.processes import PAGE
from ..tracing.snapshots import ZEROS, Pages, Snapshot

_ONE_UNLESS_ZERO = bytes([0] + [1] * 255)


@dataclass
class Differences:
    dependent: list[range] = field(default_factory=list)
    # So many bytes differ between runs with one key, as a time does. Nothing can be said of them.
    noisy: int = 0
    public: int = 0

    def add(self, other: "Differences", address: int = 0) -> None:
        self.dependent += [range(address + r.start, address + r.stop) for r in other.dependent]
        self.noisy += other.noisy
        self.public += other.public


def output_columns(outputs_by_key: Sequence[Sequence[bytes]]) -> set[tuple[int, ...]]:
    """The values that each byte of the output takes under the keys."""
    return {
        column
        for same_file in zip(*outputs_by_key, strict=True)
        for column in zip(*same_file, strict=False)
    }


def _where_any_differ(pairs: set[tuple[bytes, bytes]]) -> int:
    """A number with a 1 in each byte where the pages of a pair do."""
    bits = reduce(or_, (int.from_bytes(a) ^ int.from_bytes(b) for a, b in pairs if a != b), 0)
    return int.from_bytes(bits.to_bytes(PAGE).translate(_ONE_UNLESS_ZERO))


class Comparison:
    """It is given one snapshot for each of so many `keys`, round after round."""

    def __init__(self, keys: int, public: set[tuple[int, ...]]) -> None:
        self._keys = keys
        self._public = public
        # From one stop to the next, most pages stay as they are.
        self._of_page: dict[tuple[bytes, ...], Differences] = {}
        self._of_fixed: dict[tuple[int, ...], Differences] = {}

    def _page(self, pages: tuple[bytes, ...]) -> Differences:
        by_key = pages[: self._keys]
        noisy = _where_any_differ({(p, by_key[at % self._keys]) for at, p in enumerate(pages)})
        varying = _where_any_differ({(page, pages[0]) for page in by_key}) & ~noisy
        found = Differences(noisy=noisy.bit_count())
        for run in re.finditer(b"\1+", varying.to_bytes(PAGE)):
            columns = zip(*(page[run.start() : run.end()] for page in by_key), strict=True)
            is_public = bytes(map(self._public.__contains__, columns))
            found.public += is_public.count(1)
            rest = re.finditer(b"\0+", is_public)
            found.add(Differences([range(*each.span()) for each in rest]), run.start())
        return found

    def _pages(self, by_run: Sequence[Pages]) -> Differences:
        found, first = Differences(), by_run[0].items()
        for address in {address for other in by_run[1:] for address, _ in first ^ other.items()}:
            pages = tuple(each.get(address, ZEROS) for each in by_run)
            if pages not in self._of_page:
                self._of_page[pages] = self._page(pages)
            found.add(self._of_page[pages], address)
        return found

    def of(self, snapshots: Sequence[Snapshot]) -> Differences:
        found = self._pages([each.pages for each in snapshots])
        fixed = tuple(id(each.fixed) for each in snapshots)
        if fixed not in self._of_fixed:
            self._of_fixed[fixed] = self._pages([each.fixed for each in snapshots])
        found.add(self._of_fixed[fixed])
        return found
