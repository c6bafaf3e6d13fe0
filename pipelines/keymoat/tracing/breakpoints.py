"""Calls back when a named function is entered or returns, in whichever object it is loaded from."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass, field

from . import ptrace, system_calls
from .images import loaded_images
from .processes import Process
from .ptrace import SystemCall
from .tracer import Observer, Thread, Tracer

_INT3 = b"\xcc"

# Both get the thread's registers.
OnReturn = Callable[[Thread, dict[str, int]], None]
OnEntry = Callable[[Thread, dict[str, int]], OnReturn | None]


@dataclass
class _Planted:
    code: dict[int, bytes] = field(default_factory=dict)
    functions: dict[int, set[str]] = field(default_factory=dict)
    # By the return address, and the stack pointer after the return.
    returns: dict[tuple[int, int], list[OnReturn]] = field(default_factory=dict)


class Breakpoints(Observer):
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._watchers: dict[str, list[OnEntry]] = {}
        self._planted: dict[Process, _Planted] = {}
        self.found: set[str] = set()

    def watch(self, function: str, on_entry: OnEntry) -> None:
        self._watchers.setdefault(function, []).append(on_entry)

    def _plant(self, process: Process, address: int) -> None:
        byte = process.read(address, 1)
        if byte and byte != _INT3:
            self._planted[process].code[address] = byte
            process.write(address, _INT3)

    def _plant_in_images(self, process: Process) -> None:
        planted = self._planted.setdefault(process, _Planted())
        for image, bias in loaded_images(process.mappings()) if self._watchers else ():
            for name in self._watchers:
                for address in image.entries_of(name):
                    self.found.add(name)
                    planted.functions.setdefault(bias + address, set()).add(name)
                    self._plant(process, bias + address)

    def on_exec(self, thread: Thread) -> None:
        self._plant_in_images(thread.process)

    def on_fork(self, parent: Process, child: Process) -> None:
        if old := self._planted.get(parent):
            self._planted[child] = _Planted(dict(old.code), dict(old.functions), dict(old.returns))

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        if call.number == system_calls.numbers()["mmap"] and call.arguments[2] & mmap.PROT_EXEC:
            self._plant_in_images(thread.process)

    def on_trap(self, thread: Thread) -> bool:
        registers = ptrace.registers(thread.tid)
        address, planted = registers["rip"] - 1, self._planted.get(thread.process)
        if not planted or address not in planted.code:
            return False
        ptrace.set_register(thread.tid, "rip", address)
        for on_return in planted.returns.pop((address, registers["rsp"]), []):
            on_return(thread, registers)
        watchers = [w for name in planted.functions.get(address, ()) for w in self._watchers[name]]
        if waiting := [then for watcher in watchers if (then := watcher(thread, registers))]:
            back = thread.process.word(registers["rsp"])
            planted.returns[back, registers["rsp"] + 8] = waiting
            self._plant(thread.process, back)
        self.pass_breakpoint(thread, address)
        return True

    def remove_all(self, process: Process) -> None:
        for address, byte in self._planted.pop(process).code.items():
            process.write(address, byte)

    def pass_breakpoint(self, thread: Thread, address: int) -> None:
        """Another thread that passes here during the step is missed."""
        thread.process.write(address, self._planted[thread.process].code[address])
        self._tracer.step(thread)
        if thread.process.read(address, 1):
            thread.process.write(address, _INT3)
