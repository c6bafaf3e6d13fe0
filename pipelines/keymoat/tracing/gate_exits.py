"""Calls back whenever a gate has closed the key, at its end or for a call."""

import mmap
from collections.abc import Callable

from . import ptrace, system_calls
from .images import loaded_images
from .processes import Process
from .ptrace import SystemCall
from .tracer import Observer, Thread

# The runtime has a `nop` at each such point, so a thread that has trapped there can just go on.
_NOP, _INT3 = b"\x90", b"\xcc"


class GateExits(Observer):
    def __init__(self, on_exit: Callable[[Thread], None]) -> None:
        self._on_exit = on_exit
        self._addresses: dict[Process, set[int]] = {}

    def _find(self, process: Process) -> None:
        images = loaded_images(process.mappings())
        found = {bias + each for image, bias in images for each in image.gate_exits}
        self._addresses[process] = found
        self.watch(process)

    def _replace(self, process: Process, old: bytes, new: bytes) -> None:
        for address in self._addresses.get(process, ()):
            if process.read(address, 1) == old:
                process.write(address, new)

    def watch(self, process: Process) -> None:
        self._replace(process, _NOP, _INT3)

    def ignore(self, process: Process) -> None:
        self._replace(process, _INT3, _NOP)

    def on_exec(self, thread: Thread) -> None:
        self._find(thread.process)

    def on_fork(self, parent: Process, child: Process) -> None:
        self._addresses[child] = self._addresses.get(parent, set())
        self.watch(child)

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        if system_calls.name_of(call.number) == "mmap" and call.arguments[2] & mmap.PROT_EXEC:
            self._find(thread.process)

    def on_trap(self, thread: Thread) -> bool:
        if ptrace.registers(thread.tid)["rip"] - 1 not in self._addresses.get(thread.process, ()):
            return False
        self._on_exit(thread)
        return True
