"""The points at which a user has asked `verify` to stop."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial

from ..support.errors import fail
from ..tracing import system_calls
from ..tracing.breakpoints import Breakpoints, OnReturn
from ..tracing.ptrace import SystemCall
from ..tracing.tracer import Observer, Thread
from .stops import Recorder, Stop

_MOST_STOPS = 64


@dataclass(frozen=True)
class Point:
    text: str
    kind: str
    name: str
    occurrence: int | None


def parse_point(text: str) -> Point:
    if text == "exit":
        return Point(text, "syscall", "exit_group", None)
    found = re.fullmatch(r"(function|return|syscall):([\w.$]+)(?::([1-9]\d{0,8}))?", text, re.ASCII)
    if not found:
        forms = "exit, function:NAME, return:NAME or syscall:NAME, with :N for the Nth time only"
        raise fail(f"cannot stop at {text!r}; expected {forms}")
    if found[1] == "syscall" and found[2] not in system_calls.numbers():
        close = get_close_matches(found[2], list(system_calls.numbers()), n=1)
        raise fail(
            f"there is no system call {found[2]!r}"
            + (f"; did you mean {close[0]!r}?" if close else "")
        )
    return Point(text, found[1], found[2], int(found[3]) if found[3] else None)


class ChosenStops(Observer):
    def __init__(
        self, points: Sequence[Point], recorder: Recorder, breakpoints: Breakpoints
    ) -> None:
        self._points = points
        self._recorder = recorder
        self._breakpoints = breakpoints
        self._times: Counter[tuple[Point, str]] = Counter()
        for point in points:
            if point.kind != "syscall":
                breakpoints.watch(point.name, partial(self._on_entry, point))

    def _reach(self, point: Point, thread: Thread) -> None:
        if not self._recorder.follows(thread.process):
            return
        program = thread.process.program.name
        self._times[point, program] += 1
        time = self._times[point, program]
        is_plain = point.occurrence or (point.text == "exit" and time == 1)
        stop = Stop(point.text if is_plain else f"{point.text}:{time}", program, time)
        is_meant = time == point.occurrence or (not point.occurrence and time <= _MOST_STOPS)
        if self._recorder.wants(stop, by_default=is_meant):
            self._recorder.record(stop, thread.process, thread)

    def _on_entry(self, point: Point, thread: Thread, _: dict[str, int]) -> OnReturn | None:
        if point.kind == "return":
            return lambda thread, _: self._reach(point, thread)
        self._reach(point, thread)
        return None

    def on_call(self, thread: Thread, call: SystemCall) -> None:
        for point in self._points:
            if point.kind == "syscall" and system_calls.numbers()[point.name] == call.number:
                self._reach(point, thread)

    def missed(self) -> str | None:
        """A point that the run never got to, and why."""
        for point in self._points:
            times = (times for (each, _), times in self._times.items() if each == point)
            if max(times, default=0) < (point.occurrence or 1):
                is_unknown = point.kind != "syscall" and point.name not in self._breakpoints.found
                why = ": no symbol has that name, so it is misspelt, inlined or stripped"
                return point.text + why * is_unknown
        return None

    def notes(self) -> list[str]:
        return [
            f"{program} got to {point.text} {times} times, and the first {_MOST_STOPS} were checked"
            for (point, program), times in self._times.items()
            if times > _MOST_STOPS and not point.occurrence
        ]
