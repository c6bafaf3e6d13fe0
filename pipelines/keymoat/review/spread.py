"""`keymoat spread`: the flows through which most secrets spread."""

from collections import Counter
from typing import NamedTuple

from .trails import Stop, Trails

# A buffer that hands this much of its spread on to a single other one gets no line of its own.
_SAME_FLOW = 0.9


def _describe(stop: Stop) -> str:
    name = f"'{stop.what}'" if stop.what else "a buffer"
    what = stop.what if stop.kind == "tag" else name
    return f"{stop.place} {what}" + (f" in {stop.function}" if stop.function else "")


class Flow(NamedTuple):
    secrets: int
    start: Stop
    end: Stop


def rank(trails: Trails) -> list[Flow]:
    """Each flow from a tag or buffer to a buffer, with the number of stops that it leads to.

    A stop counts for the flows on its shortest chain from a tag, the one that `explain` shows.
    """
    previous = trails.tree()
    behind: Counter[int] = Counter()
    source: dict[int, int] = {}
    for here, before in previous.items():
        if before is not None:
            is_step = before not in trails.stops or trails.stops[before].kind == "step"
            is_same = trails.stops.get(before) == trails.stops.get(here)
            source[here] = source[before] if is_step or is_same else before
    widest: Counter[int] = Counter()
    for here, before in reversed(previous.items()):
        behind[here] += 1
        if before is not None:
            behind[before] += behind[here]
            if here in trails.stops and trails.stops[here].kind == "buffer":
                widest[before] = max(widest[before], behind[here])
                widest[source[here]] = max(widest[source[here]], behind[here])
    # Several programs may each have a copy of one library.
    flows: Counter[tuple[Stop, Stop]] = Counter()
    for here, start in source.items():
        is_buffer = here in trails.stops and trails.stops[here].kind == "buffer"
        if is_buffer and widest[here] < _SAME_FLOW * behind[here]:
            flows[trails.stops[start], trails.stops[here]] += behind[here]
    ranked = (Flow(secrets, *ends) for ends, secrets in flows.items())
    return sorted(ranked, key=lambda flow: (-flow.secrets, flow.start, flow.end))


def describe(flows: list[Flow]) -> str:
    lines = [f"{count:7}  {_describe(a)}\n{'':9}-> {_describe(b)}" for count, a, b in flows]
    return "\n".join(["secrets  flow", *lines])
