"""Runs a command, with all its threads and children, and tells observers what they do."""

import os
import shutil
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn

from ..support.errors import fail
from . import ptrace, system_calls
from .processes import Process, status_of
from .ptrace import Event, Request, SystemCall

_STOP_SECONDS, _POLL_SECONDS = 2, 0.0002
_JOB_CONTROL = {signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


@dataclass
class Thread:
    tid: int
    process: Process
    call: SystemCall | None = None


class Observer:
    """The thread is stopped while it is being told of."""

    def on_exec(self, thread: Thread) -> None:
        pass

    def on_fork(self, parent: Process, child: Process) -> None:
        pass

    def on_call(self, thread: Thread, call: SystemCall) -> None:
        pass

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        pass

    def on_end(self, pid: int, status: int) -> None:
        """A traced thread has ended, or a child of this process that is not traced."""

    def on_trap(self, thread: Thread) -> bool:
        """Whether a SIGTRAP was the observer's own, which the program must not get."""
        return False


def seize(thread: int, options: int) -> None:
    try:
        ptrace.request(Request.SEIZE, thread, 0, options)
    except PermissionError:
        cause = f"this user may not trace process {thread}, or it has a tracer already"
        raise fail(f"{cause}; see kernel.yama.ptrace_scope, or the container's settings") from None


def wait_for_stop(thread: int) -> int | None:
    """Its status; None for one that cannot stop, such as the parent in a `vfork`."""
    deadline = time.monotonic() + _STOP_SECONDS
    while time.monotonic() < deadline:
        found, status = os.waitpid(thread, ptrace.WAIT_FOR_THREADS | os.WNOHANG)
        if found:
            return status
        if status_of(thread, "State") == "Z" and status_of(thread, "Threads") != "1":
            break
        time.sleep(_POLL_SECONDS)
    return None


def restore_signals() -> None:
    """Python ignores these, and a program that it executes would too."""
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)


def _become(command: Sequence[str], files: Mapping[int, int], go: int, fixed: bool) -> NoReturn:
    try:
        os.read(go, 1)
        for number, file in files.items():
            os.dup2(file, number)
        restore_signals()
        if fixed:
            ptrace.fix_addresses()
        # The kernel would not show a sealed program's buffers to its tracer.
        os.execvpe(command[0], list(command), os.environ | {"KEYMOAT_SEAL": "0"})
    except OSError as error:
        os.write(2, os.fsencode(f"{command[0]}: error: {error.strerror}\n"))
    finally:
        os._exit(127)


class Tracer:
    def __init__(self) -> None:
        self.observers: list[Observer] = []
        self._threads: dict[int, Thread] = {}
        self._processes: dict[int, Process] = {}
        self._waiting: deque[tuple[int, int]] = deque()
        self._root = 0
        # That of the command once it has ended, as a shell would give it.
        self.status: int | None = None

    @contextmanager
    def started(
        self, command: Sequence[str], files: Mapping[int, int], *, fixed_addresses: bool
    ) -> Iterator[None]:
        """`files` gives the command its standard descriptors. Nothing of it outlives the block."""
        if not shutil.which(command[0]):
            raise fail("there is no such program, or it is not executable", command[0])
        # Reading the table runs the compiler, which must not hold up the command or use its time.
        system_calls.numbers()
        go, ready = os.pipe()
        self._root = os.fork()
        if self._root == 0:
            _become(command, files, go, fixed_addresses)
        try:
            seize(self._root, ptrace.FOLLOW_EVERYTHING)
            self._thread(self._root)
            os.write(ready, b"!")
            yield
        finally:
            os.close(go)
            os.close(ready)
            self._kill_the_rest()

    def _next_event(self, *, waits: bool) -> bool:
        """Whether there was one."""
        flags = ptrace.WAIT_FOR_THREADS | (0 if waits else os.WNOHANG)
        tid, status = self._waiting.popleft() if self._waiting else os.waitpid(-1, flags)
        if tid and os.WIFSTOPPED(status):
            # Any thread may be killed between two requests.
            with suppress(ProcessLookupError, FileNotFoundError):
                self._on_stop(self._thread(tid), status)
        elif tid:
            self._forget(tid)
            code = os.waitstatus_to_exitcode(status)
            code = code if code >= 0 else 128 - code
            if tid == self._root:
                self.status, self._root = code, 0
            for observer in self.observers:
                observer.on_end(tid, code)
        return bool(tid)

    def follow(self, *, outlive_command: bool, until: Callable[[], bool] = bool) -> None:
        while not until() and (self.status is None or (outlive_command and self._threads)):
            self._next_event(waits=True)

    def settle(self, quiet: float, most: float) -> None:
        """Follows until nothing has happened for `quiet` seconds, or for `most` of its own."""
        last, left = time.monotonic(), most
        while self._threads and time.monotonic() < last + quiet and left > 0:
            if self._next_event(waits=False):
                last = time.monotonic()
            else:
                time.sleep(_POLL_SECONDS)
                left -= _POLL_SECONDS

    @property
    def processes(self) -> list[Process]:
        return list(self._processes.values())

    def hold(self, process: Process, stopped: Thread | None = None) -> list[int]:
        """Stops the threads of `process` until they are followed again. Lists those that stop."""
        still = []
        for tid in [each.tid for each in self._threads.values() if each.process is process]:
            is_stopped = stopped and tid == stopped.tid
            status = next((status for other, status in self._waiting if other == tid), None)
            if not is_stopped and status is None:
                with suppress(ProcessLookupError, FileNotFoundError, ChildProcessError):
                    ptrace.request(Request.INTERRUPT, tid)
                    if (status := wait_for_stop(tid)) is not None:
                        self._waiting.append((tid, status))
            if is_stopped or (status is not None and os.WIFSTOPPED(status)):
                still.append(tid)
        return still

    def step(self, thread: Thread) -> None:
        """Runs one instruction, unless something else happens to the thread first."""
        ptrace.request(Request.SINGLE_STEP, thread.tid)
        status = os.waitpid(thread.tid, ptrace.WAIT_FOR_THREADS)[1]
        if status >> 8 != signal.SIGTRAP:
            self._waiting.appendleft((thread.tid, status))

    def _thread(self, tid: int) -> Thread:
        """A new thread may report before its creator does."""
        if tid not in self._threads:
            pid = int(status_of(tid, "Tgid"))
            if pid not in self._processes:
                self._processes[pid] = Process(pid)
                if parent := self._processes.get(int(status_of(tid, "PPid"))):
                    for observer in self.observers:
                        observer.on_fork(parent, self._processes[pid])
            self._threads[tid] = Thread(tid, self._processes[pid])
        return self._threads[tid]

    def _forget(self, tid: int) -> None:
        self._threads.pop(tid, None)
        if process := self._processes.pop(tid, None):
            process.close()

    def _on_stop(self, thread: Thread, status: int) -> None:
        number, event, passed_on = os.WSTOPSIG(status), status >> 16, 0
        if number == ptrace.SYSTEM_CALL_STOP:
            self._on_system_call(thread)
        elif event == Event.EXEC:
            for gone in {ptrace.event_message(thread.tid), thread.tid}:
                self._forget(gone)
            self._processes[thread.tid] = Process(thread.tid)
            for observer in self.observers:
                observer.on_exec(self._thread(thread.tid))
        elif event in (Event.FORK, Event.VFORK, Event.CLONE):
            with suppress(ProcessLookupError, FileNotFoundError):
                self._thread(ptrace.event_message(thread.tid))
        elif event == Event.STOP and number in _JOB_CONTROL:
            return ptrace.request(Request.LISTEN, thread.tid)
        elif not event:
            is_ours = number == signal.SIGTRAP and any(o.on_trap(thread) for o in self.observers)
            passed_on = 0 if is_ours else number
        if all(tid != thread.tid for tid, _ in self._waiting):
            ptrace.request(Request.SYSTEM_CALL, thread.tid, 0, passed_on)
        return None

    def _on_system_call(self, thread: Thread) -> None:
        seen = ptrace.system_call(thread.tid)
        for observer in self.observers:
            if isinstance(seen, SystemCall):
                observer.on_call(thread, seen)
            elif thread.call:
                observer.on_return(thread, thread.call, seen)
        thread.call = seen if isinstance(seen, SystemCall) else None

    def _kill_the_rest(self) -> None:
        ended = {tid for tid, status in self._waiting if not os.WIFSTOPPED(status)}
        for pid in {self._root, *self._processes} - {0, *ended}:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:
                tid, status = os.waitpid(-1, ptrace.WAIT_FOR_THREADS)
                if os.WIFSTOPPED(status):
                    os.kill(tid, signal.SIGKILL)
        for pid in list(self._processes):
            self._forget(pid)
