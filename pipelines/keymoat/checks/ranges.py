"""Sets of addresses, as lists of ranges."""

from collections.abc import Iterable


def joined(ranges: Iterable[range]) -> list[range]:
    """In order, and with a gap after each."""
    found: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        last = found.pop() if found and each.start <= found[-1].stop else each
        found.append(range(last.start, max(last.stop, each.stop)))
    return found


def without(ranges: Iterable[range], holes: Iterable[range]) -> list[range]:
    found, pending = [], joined(holes)[::-1]
    for each in joined(ranges):
        start = each.start
        while pending and pending[-1].start < each.stop:
            found.append(range(start, pending[-1].start))
            start = max(start, pending[-1].stop)
            if start > each.stop:
                break
            pending.pop()
        found.append(range(start, each.stop))
    return list(filter(None, found))
