"""A stop of a traced command, and the snapshots that are taken at those of one run."""

from collections.abc import Collection
from dataclasses import dataclass

from ..tracing.allocations import Allocations
from ..tracing.processes import Process
from ..tracing.snapshots import MOST_BYTES, Cameras, Snapshot
from ..tracing.tracer import Thread, Tracer


@dataclass(frozen=True)
class Stop:
    """The `occurrence`th time that a process of `program` got to `event`, by way of `callers`."""

    event: str
    program: str
    occurrence: int
    callers: tuple[int, ...] = ()


class Recorder:
    """With `wanted`, it takes those stops and no others, so that runs can be compared."""

    def __init__(
        self,
        tracer: Tracer,
        program: str | None,
        wanted: Collection[Stop] | None,
        allocations: Allocations | None,
    ) -> None:
        self.snapshots: dict[Stop, Snapshot] = {}
        self.cameras = Cameras()
        self._tracer = tracer
        self._program = program
        self._wanted = wanted
        self._allocations = allocations
        tracer.observers += filter(None, [self.cameras, allocations])

    def follows(self, process: Process) -> bool:
        return self._program in (None, process.program.name)

    def wants(self, stop: Stop, *, by_default: bool) -> bool:
        return by_default if self._wanted is None else stop in self._wanted

    def record(
        self, stop: Stop, process: Process, stopped: Thread | None, most_bytes: int = MOST_BYTES
    ) -> Snapshot:
        snapshot = self.cameras.of(process).take(self._tracer.hold(process, stopped), most_bytes)
        snapshot.blocks = self._allocations.blocks_of(process) if self._allocations else []
        if stopped:
            snapshot.cause = snapshot.threads.index(stopped.tid)
        self.snapshots[stop] = snapshot
        return snapshot
