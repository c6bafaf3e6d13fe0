"""One run of the command that `verify` checks."""

import os
import signal
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from ..support.errors import KeymoatError, fail
from ..tracing.allocations import Allocations
from ..tracing.breakpoints import Breakpoints
from ..tracing.randomness import RepeatedRandomness
from ..tracing.snapshots import Snapshot
from ..tracing.tracer import Tracer
from .clients import Client
from .own_stops import OwnStops
from .points import ChosenStops, Point
from .secrets import Search
from .stops import Recorder, Stop

_ERROR_LINES_SHOWN = 10
# A server is idle after so long with no system call. It has a second for that, and one to end.
_QUIET_SECONDS, _MOST_SECONDS = 0.1, 1


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    stdin: Path
    # With none, `verify` finds its own stops, within `budget`.
    points: Sequence[Point]
    budget: int
    client: str | None
    program: str | None
    outputs: Sequence[Path]
    seconds: float
    # Of the random bytes that the command gets. Nobody else should be able to predict it.
    seed: bytes


@dataclass(frozen=True)
class Run:
    snapshots: dict[Stop, Snapshot]
    outputs: list[bytes]
    notes: list[str]


@contextmanager
def _time_limit(command: Command) -> Iterator[None]:
    def give_up(*_: object) -> None:
        advice = "" if command.client else ", or for a server, use --client or --pid"
        cause = f"it has not ended after {command.seconds:g} s; raise --timeout{advice}"
        raise fail(cause, command.words[0])

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, command.seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _record_each_process(tracer: Tracer, recorder: Recorder) -> None:
    processes: Counter[str] = Counter()
    for process in filter(recorder.follows, tracer.processes):
        processes[process.program.name] += 1
        stop = Stop("the client's end", process.program.name, processes[process.program.name])
        if recorder.wants(stop, by_default=True):
            with suppress(ProcessLookupError, FileNotFoundError):
                recorder.record(stop, process, None)


def _serve(tracer: Tracer, client: Client, recorder: Recorder | None) -> None:
    """Looks at each process once more when the client is done, and then asks it to end."""
    tracer.observers.append(client)
    with client.cleaned_up():
        tracer.follow(outlive_command=True, until=lambda: client.status is not None)
        if client.pid and client.status is None:
            client.status = os.waitstatus_to_exitcode(os.waitpid(client.pid, 0)[1])
    tracer.settle(_QUIET_SECONDS, _MOST_SECONDS)
    if recorder:
        _record_each_process(tracer, recorder)
    for process in tracer.processes:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGTERM)
    tracer.settle(_MOST_SECONDS, _MOST_SECONDS)


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _failure(tracer: Tracer, client: Client | None) -> str | None:
    if not client:
        return f"it ended with status {tracer.status}" if tracer.status else None
    if not client.pid:
        return f"it ended with status {tracer.status} before it waited for a client"
    return f"its client ended with status {client.status}" if client.status else None


def follow(command: Command, tracer: Tracer, recorder: Recorder | None) -> list[bytes]:
    """Runs the command to its end, or its client's, and returns its outputs."""
    with (
        command.stdin.open("rb") as stdin,
        Path(os.devnull).open("rb") as nothing,
        TemporaryFile() as stdout,
        TemporaryFile() as answers,
        TemporaryFile() as stderr,
    ):
        theirs = {0: nothing.fileno(), 1: answers.fileno(), 2: stderr.fileno()}
        client = Client(command.client, theirs) if command.client else None
        files = {0: stdin.fileno(), 1: stdout.fileno(), 2: stderr.fileno()}
        with tracer.started(command.words, files, fixed_addresses=True), _time_limit(command):
            if client:
                _serve(tracer, client, recorder)
            else:
                tracer.follow(outlive_command=False)
        if cause := _failure(tracer, client):
            said = _content(stderr).decode(errors="replace").splitlines()[-_ERROR_LINES_SHOWN:]
            error = fail(f"{cause}, so there is nothing to verify", command.words[0])
            raise KeymoatError("\n".join([*said, str(error)]))
        return [_content(stdout), _content(answers), *map(Path.read_bytes, command.outputs)]


def run(
    command: Command,
    search: Search,
    wanted: Collection[Stop] | None = None,
    *,
    with_allocations: bool = False,
) -> Run:
    """`search` knows the key when it arrives. `wanted` has the stops that an earlier run chose."""
    tracer = Tracer()
    breakpoints = Breakpoints(tracer)
    allocations = Allocations(breakpoints) if with_allocations else None
    recorder = Recorder(tracer, command.program, wanted, allocations)
    tracer.observers += [RepeatedRandomness(command.seed), breakpoints]
    stops = (
        ChosenStops(command.points, recorder, breakpoints)
        if command.points
        else OwnStops(tracer, recorder, search, command.budget)
    )
    tracer.observers.append(stops)
    outputs = follow(command, tracer, recorder)
    if wanted is None and (point := stops.missed()):
        raise fail(f"{command.program or 'the command'} never got to {point}")
    return Run(recorder.snapshots, outputs, stops.notes())
