"""The stops that `verify` finds for itself: at system calls, after input, and after gates.

A *site* is such an event together with the calls that have led to it. The first visit to each site
has the first claim on the budget. Then come its 2nd, 4th, 8th and so on, and then the others. When
input holds the key, the count starts again, since each site may now show something new.
"""

from collections import Counter
from itertools import islice
from pathlib import Path

from ..support import layout
from ..support.terminal import count_of
from ..tracing import ptrace, system_calls
from ..tracing.gate_exits import GateExits
from ..tracing.processes import Process, status_of
from ..tracing.ptrace import SystemCall
from ..tracing.snapshots import MOST_BYTES, TooLargeError, has_only_ciphertext, is_in_gate
from ..tracing.tracer import Observer, Thread, Tracer
from ..tracing.unwinding import frames
from .secrets import Search
from .stops import Recorder, Stop

BUDGET = 5000
EXIT, GATE = "exit", "the end of a gate"
_CALLERS = 8
_LOADER = Path(layout.LOADER).name
_MOST_IN_A_ROW = 64
# A stop counts once more for each time that it has so many pages.
_PAGES_PER_STOP = 1024
_MOST_BYTES = 256 << 20
# Each takes some 50 microseconds. Past the first number, the second holds between system calls.
_MOST_GATES, _MOST_GATES_IN_A_ROW = 20_000, 64
# The runtime makes these while it opens or closes a key, and threads make them as chance has it.
_UNWATCHED = {"mprotect", "pkey_mprotect", "rt_sigprocmask", "futex", "sched_yield", "membarrier"}

_Site = tuple[str, str, tuple[int, ...]]


class OwnStops(Observer):
    def __init__(self, tracer: Tracer, recorder: Recorder, search: Search, budget: int) -> None:
        self._recorder = recorder
        self._search = search
        self._budget = budget
        self._spent = 0
        self._visits: Counter[_Site] = Counter()
        self._since_key: Counter[_Site] = Counter()
        self._covered: Counter[_Site] = Counter()
        self._too_large = 0
        self._gates = self._gates_in_a_row = self._gaps = 0
        self._exits = GateExits(self._on_gate_exit)
        self._unwatched: set[Process] = set()
        tracer.observers.append(self._exits)

    def _is_worth_it(self, visit: int) -> bool:
        if visit == 1:
            return self._spent < self._budget
        if visit.bit_count() == 1:
            return self._spent < self._budget // 5
        return visit <= _MOST_IN_A_ROW and self._spent < self._budget // 10

    def _visit(self, event: str, thread: Thread, *, is_vital: bool = False) -> None:
        process = thread.process
        if not self._recorder.follows(process):
            return
        space, registers = self._recorder.cameras.of(process).space(), ptrace.registers(thread.tid)
        # The loader makes many calls, and none of them changes the program's data.
        if (
            (code := space.locate(registers["rip"]))
            and code[0].path.name == _LOADER
            and not is_vital
        ):
            return
        callers = islice(frames(process, space, registers), _CALLERS)
        site = event, process.program.name, tuple(each.code for each in callers)
        self._visits[site] += 1
        self._since_key[site] += 1
        stop = Stop(event, site[1], self._visits[site], site[2])
        is_chosen = is_vital or self._is_worth_it(self._since_key[site])
        if not self._recorder.wants(stop, by_default=is_chosen):
            return
        try:
            most_bytes = MOST_BYTES if event == EXIT else _MOST_BYTES
            snapshot = self._recorder.record(stop, process, thread, most_bytes)
        except TooLargeError:
            if event == EXIT:
                raise
            self._too_large += 1
            return
        self._spent += 1 + len(snapshot.pages) // _PAGES_PER_STOP
        self._covered[site] += 1

    def _on_gate_exit(self, thread: Thread) -> None:
        known = len(self._visits)
        self._visit(GATE, thread)
        self._gates += 1
        self._gates_in_a_row = self._gates_in_a_row + 1 if len(self._visits) == known else 0
        is_too_many = self._gates > _MOST_GATES and self._gates_in_a_row > _MOST_GATES_IN_A_ROW
        if is_too_many or not self._recorder.follows(thread.process):
            self._exits.ignore(thread.process)
            self._unwatched |= {thread.process} if is_too_many else set()
            self._gaps += is_too_many

    def on_call(self, thread: Thread, call: SystemCall) -> None:
        name = system_calls.name_of(call.number)
        if name in _UNWATCHED:
            return
        if thread.process in self._unwatched:
            self._unwatched.remove(thread.process)
            self._exits.watch(thread.process)
            self._gates_in_a_row = 0
        if name == "exit_group":
            self._visit(EXIT, thread, is_vital=True)
        elif self._recorder.follows(thread.process) and not self._is_alone_in_gate(thread):
            self._visit(f"a call of {name}", thread)

    def _is_alone_in_gate(self, thread: Thread) -> bool:
        """No closed code runs then. What the gate leaves behind is seen at its end."""
        space = self._recorder.cameras.of(thread.process).space()
        is_inside = is_in_gate(ptrace.registers(thread.tid), space)
        is_inside &= not has_only_ciphertext(thread.process, space)
        return is_inside and status_of(thread.tid, "Threads") == "1"

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        if not self._recorder.follows(thread.process):
            return
        if data := system_calls.received(thread.process, call, result):
            if has_key := self._search.is_in(data):
                self._since_key.clear()
            is_vital = has_key and self._spent < 2 * self._budget
            event = f"the return of {system_calls.name_of(call.number)}"
            self._visit(event, thread, is_vital=is_vital)

    def missed(self) -> str | None:
        return None if self._recorder.snapshots else "a system call"

    def notes(self) -> list[str]:
        sites, visits = len(self._visits), self._visits.total()
        notes = [
            f"stopped at {len(self._covered):,} of {count_of(sites, 'site')}, on "
            f"{self._covered.total():,} of {count_of(visits, 'visit')}, for "
            f"{self._spent:,} of a budget of {self._budget:,}"
        ]
        if len(self._covered) < sites and self._spent >= self._budget:
            notes.append("the budget did not cover every site; raise --budget")
        if self._too_large:
            stops = count_of(self._too_large, "stop")
            notes.append(f"{stops} had over {_MOST_BYTES >> 20} MiB in use; name those with --at")
        if self._gaps:
            notes.append(
                f"after {_MOST_GATES:,} gates, a loop of them went unwatched up to the next system "
                f"call, {count_of(self._gaps, 'time')}"
            )
        return notes
