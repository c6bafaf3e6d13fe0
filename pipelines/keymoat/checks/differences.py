"""Which bytes depend on the key: those that repeat under each key, and differ between keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..tracing.snapshots import ZEROS, Snapshot


@dataclass
class Differences:
    dependent: set[int] = field(default_factory=set)
    # Bytes that differ between runs with one key, as a time does. Nothing can be said of them.
    noisy: set[int] = field(default_factory=set)
    public: set[int] = field(default_factory=set)


def output_columns(outputs_by_key: Sequence[Sequence[bytes]]) -> set[tuple[int, ...]]:
    """The values that each byte of the output takes under the keys."""
    return {
        column
        for same_file in zip(*outputs_by_key, strict=True)
        for column in zip(*same_file, strict=False)
    }


def compare(rounds: Sequence[Sequence[Snapshot]], public: set[tuple[int, ...]]) -> Differences:
    """Each round has one snapshot for each key, in the same order."""
    found = Differences()
    keys = len(rounds[0])
    snapshots = [snapshot for each in rounds for snapshot in each]
    for address in set().union(*(snapshot.pages for snapshot in snapshots)):
        pages = [snapshot.pages.get(address, ZEROS) for snapshot in snapshots]
        if pages.count(pages[0]) == len(pages):
            continue
        for at, values in enumerate(zip(*pages, strict=True), address):
            by_key = values[:keys]
            if values != by_key * len(rounds):
                found.noisy.add(at)
            elif by_key.count(by_key[0]) != keys:
                (found.public if by_key in public else found.dependent).add(at)
    return found
