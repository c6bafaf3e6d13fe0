"""Drives a traced server with a command of the user's."""

import os
import signal
import socket
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from ..tracing import system_calls
from ..tracing.ptrace import SystemCall
from ..tracing.tracer import Observer, Thread

_WAITS = {"accept", "accept4", "poll", "ppoll", "select", "pselect6", "recvfrom", "recvmsg"}
_WAITS |= {"epoll_wait", "epoll_pwait", "epoll_pwait2", "recvmmsg", "io_uring_enter"}


class Client(Observer):
    """It starts when the server has bound a socket, and then waits for a peer. It is not traced."""

    def __init__(self, script: str, files: Mapping[int, int]) -> None:
        self.status: int | None = None
        self.pid = 0
        self._script = script
        self._files = files
        self._is_bound = False

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        if system_calls.name_of(call.number) == "bind" and result == 0:
            family = int.from_bytes(thread.process.read(call.arguments[1], 2), "little")
            self._is_bound |= family != socket.AF_NETLINK

    def on_call(self, thread: Thread, call: SystemCall) -> None:
        if self._is_bound and not self.pid and system_calls.name_of(call.number) in _WAITS:
            actions = [(os.POSIX_SPAWN_DUP2, file, to) for to, file in self._files.items()]
            self.pid = os.posix_spawnp(
                "sh",
                ["sh", "-c", self._script],
                os.environ,
                file_actions=actions,
                setpgroup=0,
                setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
            )

    def on_end(self, pid: int, status: int) -> None:
        if pid == self.pid:
            self.status = status

    @contextmanager
    def cleaned_up(self) -> Iterator[None]:
        """Nothing that it has started outlives the block."""
        try:
            yield
        finally:
            if self.pid:
                with suppress(ProcessLookupError):
                    os.killpg(self.pid, signal.SIGKILL)
