"""The points at which `verify` stops a command, and one run of that command."""

import re
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from ..support.errors import KeymoatError, fail
from ..tracing import snapshots, system_calls
from ..tracing.allocations import Allocations
from ..tracing.breakpoints import Breakpoints, OnReturn
from ..tracing.ptrace import SystemCall
from ..tracing.randomness import RepeatedRandomness
from ..tracing.snapshots import Snapshot
from ..tracing.tracer import Observer, Thread, Tracer

MOST_STOPS = 64
_ERROR_LINES_SHOWN = 10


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


@dataclass(frozen=True)
class Stop:
    """The `occurrence`th time that a process of `program` got to `point`."""

    point: Point
    program: str
    occurrence: int

    def __str__(self) -> str:
        is_plain = self.point.occurrence or (self.point.text == "exit" and self.occurrence == 1)
        return self.point.text if is_plain else f"{self.point.text}:{self.occurrence}"


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    stdin: Path
    points: Sequence[Point]
    program: str | None
    outputs: Sequence[Path]
    seconds: float
    # Of the random bytes that the command gets. Nobody else should be able to predict it.
    seed: bytes


@dataclass
class Run:
    snapshots: dict[Stop, Snapshot] = field(default_factory=dict)
    outputs: list[bytes] = field(default_factory=list)
    times_reached: Counter[tuple[Point, str]] = field(default_factory=Counter)


class _Stopper(Observer):
    def __init__(self, command: Command, tracer: Tracer, *, with_allocations: bool) -> None:
        self.run = Run()
        self.breakpoints = Breakpoints(tracer)
        self._command = command
        self._tracer = tracer
        self._allocations = Allocations(self.breakpoints) if with_allocations else None
        tracer.observers += filter(None, [self, self.breakpoints, self._allocations])
        for point in command.points:
            if point.kind != "syscall":
                self.breakpoints.watch(point.name, partial(self._on_entry, point))

    def _reach(self, point: Point, thread: Thread) -> None:
        program = thread.process.program.name
        if self._command.program not in (None, program):
            return
        self.run.times_reached[point, program] += 1
        occurrence = self.run.times_reached[point, program]
        if occurrence == point.occurrence or (not point.occurrence and occurrence <= MOST_STOPS):
            snapshot = snapshots.take(thread.process, self._tracer.stop_siblings(thread))
            snapshot.blocks = (
                self._allocations.blocks_of(thread.process) if self._allocations else []
            )
            self.run.snapshots[Stop(point, program, occurrence)] = snapshot

    def _on_entry(self, point: Point, thread: Thread, _: dict[str, int]) -> OnReturn | None:
        if point.kind == "return":
            return lambda thread, _: self._reach(point, thread)
        self._reach(point, thread)
        return None

    def on_call(self, thread: Thread, call: SystemCall) -> None:
        for point in self._command.points:
            if point.kind == "syscall" and system_calls.numbers()[point.name] == call.number:
                self._reach(point, thread)


@contextmanager
def _time_limit(command: Command) -> Iterator[None]:
    def give_up(*_: object) -> None:
        cause = f"it has not ended after {command.seconds:g} s; raise --timeout, or for a server, "
        raise fail(cause + "use --pid", command.words[0])

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, command.seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _check_points(command: Command, stopper: _Stopper) -> None:
    for point in command.points:
        if any(stop.point == point for stop in stopper.run.snapshots):
            continue
        cause = f"{command.program or 'the command'} never got to {point.text}"
        if point.kind != "syscall" and point.name not in stopper.breakpoints.found:
            cause += ": no symbol has that name, so it is misspelt, inlined or stripped"
        raise fail(cause)


def run(command: Command, *, with_allocations: bool = False) -> Run:
    tracer = Tracer()
    stopper = _Stopper(command, tracer, with_allocations=with_allocations)
    tracer.observers.append(RepeatedRandomness(command.seed))
    with command.stdin.open("rb") as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        files = {0: stdin.fileno(), 1: stdout.fileno(), 2: stderr.fileno()}
        with tracer.started(command.words, files, fixed_addresses=True), _time_limit(command):
            status = tracer.follow(outlive_command=False)
        stdout.seek(0)
        stderr.seek(0)
        if status:
            said = stderr.read().decode(errors="replace").splitlines()[-_ERROR_LINES_SHOWN:]
            cause = f"it ended with status {status}, so there is nothing to verify"
            raise KeymoatError("\n".join([*said, str(fail(cause, command.words[0]))]))
        stopper.run.outputs = [stdout.read(), *(path.read_bytes() for path in command.outputs)]
    _check_points(command, stopper)
    return stopper.run
