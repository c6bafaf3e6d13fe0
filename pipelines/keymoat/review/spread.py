"""`keymoat spread`: the flows through which most secrets spread."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from ..formats.relations import read_facts, read_if_derived
from ..formats.results import Results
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


class Cuts:
    """Drafts the entry of a tag file that would keep a buffer public."""

    def __init__(self, results: Results, trails: Trails) -> None:
        variables = read_facts(results.directory / "facts", "source_variable")
        self._variables = {(row[0], row[1]) for row in variables}
        buffers = read_if_derived(results.derived, "secret_buffers")
        self._tagged = {(row[2], row[3]) for row in buffers if row[-1] == "tagged"}
        self._pointers: dict[Stop, set[tuple[str, str]]] = defaultdict(set)
        for function, variable, stop in read_if_derived(results.derived, "pointer_stop"):
            if int(stop) in trails.stops:
                self._pointers[trails.stops[int(stop)]].add((function, variable))

    def _variable_for(self, buffer: Stop) -> tuple[str, str] | None:
        """Its own, or else the pointer that leads to the fewest other buffers."""
        if (buffer.function, buffer.what) in self._variables:
            return buffer.function, buffer.what
        if not buffer.function and (scopes := [s for s, v in self._variables if v == buffer.what]):
            return min(scopes), buffer.what
        others: Collection[set[tuple[str, str]]] = self._pointers.values()
        return min(
            self._pointers.get(buffer, ()),
            key=lambda each: (sum(each in pointers for pointers in others), each),
            default=None,
        )

    def tag_for(self, buffer: Stop) -> dict[str, str] | None:
        if (buffer.function, buffer.what) in self._tagged:
            return None
        struct, dot, field = buffer.what.partition(".")
        if dot and struct.isidentifier() and not field.isdecimal():
            return {"struct": struct, "field": field}
        function, variable = self._variable_for(buffer) or ("", "")
        names = {"function": function, "variable": variable}
        return {key: name for key, name in names.items() if name} or None


def describe(flows: list[Flow], tags: list[dict[str, str] | None]) -> str:
    lines = ["secrets  flow"]
    for (count, start, end), tag in zip(flows, tags, strict=True):
        lines += [f"{count:7}  {_describe(start)}", f"{'':9}-> {_describe(end)}"]
        if tag:
            entry = ["[[publictag]]", *(f'{key} = "{name}"' for key, name in tag.items())]
            lines += [f"{'':12}{line}" for line in entry]
    advice = "A tag leaves its buffer readable, so add one only if that holds no secret."
    return "\n".join([*lines, *[advice] * any(tags)])
