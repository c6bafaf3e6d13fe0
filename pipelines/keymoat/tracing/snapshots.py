"""All that a read bug could see in a stopped process: its readable pages and its registers."""

import ctypes
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..support.errors import KeymoatError, fail
from . import ptrace, system_calls
from .allocations import Block
from .images import AddressSpace
from .processes import PAGE, Mapping, Process
from .ptrace import Event, Request, SystemCall
from .tracer import Observer, Thread, seize, wait_for_stop
from .unwinding import Frame, frames

MOST_BYTES = 2 << 30
ZEROS = bytes(PAGE)

# Registers are pages too, at addresses that no process has. The general ones come first.
REGISTERS = 1 << 60
REGISTERS_PER_THREAD = 16 * PAGE

_XSAVE_HEADER, _XSAVE_COMPONENTS = 512, 576
_PKRU_COMPONENT = 9
# mov eax, 13; mov ecx, 9; push rbx; cpuid; mov eax, ebx; pop rbx; ret
_ASK_FOR_PKRU_OFFSET = bytes.fromhex("b80d000000 b909000000 53 0fa2 89d8 5b c3")

_PIECE = 16 * PAGE
_CHANGE_MAPPINGS = {"mmap", "munmap", "mremap", "mprotect", "pkey_mprotect", "madvise"}

Pages = dict[int, bytes]
# Most pages are the same in every snapshot, so each content is kept once.
_contents: dict[bytes, bytes] = {}


def pages_of(address: int, data: bytes) -> Pages:
    """Those that are not all zeros."""
    pages = ((at, data[at : at + PAGE].ljust(PAGE, b"\0")) for at in range(0, len(data), PAGE))
    return {address + at: _contents.setdefault(each, each) for at, each in pages if each != ZEROS}


class TooLargeError(KeymoatError):
    pass


@dataclass
class Snapshot:
    program: Path
    space: AddressSpace
    # The read-only pages of files. Snapshots share one object for as long as these stay the same.
    fixed: Pages = field(default_factory=dict)
    pages: Pages = field(default_factory=dict)
    # The threads, each one's state, and which of them has made the process stop.
    threads: Sequence[int] = ()
    stack_pointers: list[int] = field(default_factory=list)
    frames: list[list[Frame]] = field(default_factory=list)
    cause: int = 0
    in_gate: bool = False
    blocks: list[Block] = field(default_factory=list)


@cache
def _pkru_offset() -> int:
    """Where PKRU is in an XSAVE area, which only CPUID can tell."""
    with mmap.mmap(-1, PAGE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC) as code:
        code.write(_ASK_FOR_PKRU_OFFSET)
        address = ctypes.addressof(ctypes.c_char.from_buffer(code))
        return int(ctypes.CFUNCTYPE(ctypes.c_uint32)(address)())


def _open_keys(vectors: bytes) -> set[int]:
    present = int.from_bytes(vectors[_XSAVE_HEADER : _XSAVE_HEADER + 8], "little")
    saved = vectors[_pkru_offset() :][:4] if present >> _PKRU_COMPONENT & 1 else b""
    return {key for key in range(16) if not int.from_bytes(saved, "little") >> 2 * key & 1}


def _without_header(vectors: bytes) -> bytes:
    """It says whether an empty register is in use, which goes by the times of context switches."""
    return vectors[:_XSAVE_HEADER].ljust(_XSAVE_COMPONENTS, b"\0") + vectors[_XSAVE_COMPONENTS:]


def _without(words: Sequence[int], address: int, data: bytes) -> bytes:
    """A CPU's number has few values, so it can keep step with the keys by chance."""
    for at in (word - address for word in words if 0 <= word - address < len(data)):
        data = data[:at] + bytes(4) + data[at + 4 :]
    return data


def is_in_gate(registers: dict[str, int], space: AddressSpace) -> bool:
    """The thread is on a protected stack, or between the two stacks."""
    # A stack grows only when it is touched, so the pointer may be below it.
    stack = next((each for each in space.mappings if each.end > registers["rsp"]), None)
    code = space.locate(registers["rip"])
    is_between = code and code[1] in code[0].gates and code[1] - 1 not in code[0].gate_exits
    return bool(is_between or (stack and stack.is_left_out_of_cores))


def has_only_ciphertext(process: Process, space: AddressSpace) -> bool:
    """An encrypted process keeps its promise inside a gate too, but while it stages a call."""
    return bool(space.stage_counters) and not any(map(process.word, space.stage_counters))


def _is_fixed(mapping: Mapping) -> bool:
    return mapping.is_file and mapping.rights[1::2] == "-p"


class Camera:
    """Takes the snapshots of one process, and reads little more than can have changed."""

    def __init__(self, process: Process, *, sees_protected: bool = False) -> None:
        """With `sees_protected` it takes all that the kernel shows, whatever a bug could read."""
        self._process = process
        self._sees_protected = sees_protected
        self._spaces: dict[bytes, AddressSpace] = {}
        self._files: dict[Mapping, Pages] = {}
        self._fixed: dict[tuple[Mapping, ...], Pages] = {}
        self._pieces: dict[int, tuple[bytes, Pages]] = {}

    def forget(self, call: str, start: int, size: int) -> None:
        """The process is changing its mappings there."""
        if call in ("pkey_mprotect", "madvise"):
            self._spaces.clear()
        for mapping in [m for m in self._files if m.start < start + size and start < m.end]:
            del self._files[mapping]
            self._fixed.clear()

    def space(self) -> AddressSpace:
        """The kernel is slow to give the keys, so it is asked only when the mappings are new."""
        listing = (self._process.folder / "maps").read_bytes()
        if listing not in self._spaces:
            self._spaces[listing] = AddressSpace(self._process.mappings(with_keys=True))
        return self._spaces[listing]

    def _fixed_pages(self, mappings: tuple[Mapping, ...]) -> Pages:
        if mappings not in self._fixed:
            pages = self._fixed[mappings] = {}
            for each in mappings:
                if each not in self._files:
                    data = self._process.read(each.start, each.end - each.start)
                    self._files[each] = pages_of(each.start, data)
                pages |= self._files[each]
        return self._fixed[mappings]

    def _add_memory(self, snapshot: Snapshot, used: list[range], noise: list[int]) -> None:
        earlier, self._pieces = self._pieces, {}
        for start, end in ((at, min(at + _PIECE, u.stop)) for u in used for at in u[::_PIECE]):
            data = _without(noise, start, self._process.read(start, end - start))
            piece = earlier.get(start)
            if not piece or piece[0] != data:
                piece = data, pages_of(start, data)
            self._pieces[start] = piece
            snapshot.pages |= piece[1]

    def _add_thread(self, snapshot: Snapshot, thread: int) -> set[int]:
        """Returns the keys that it has open. What it can see inside a gate does not count."""
        registers = ptrace.registers(thread)
        address = REGISTERS + len(snapshot.stack_pointers) * REGISTERS_PER_THREAD
        snapshot.stack_pointers.append(registers["rsp"])
        snapshot.frames.append(list(frames(self._process, snapshot.space, registers)))
        if not self._sees_protected and is_in_gate(registers, snapshot.space):
            snapshot.in_gate = True
            return set()
        vectors = ptrace.vector_registers(thread)
        general = ptrace.general_registers(thread).ljust(PAGE, b"\0")
        snapshot.pages |= pages_of(address, general + _without_header(vectors))
        return _open_keys(vectors) if any(each.key for each in snapshot.space.mappings) else set()

    def take(self, threads: Sequence[int], most_bytes: int = MOST_BYTES) -> Snapshot:
        snapshot = Snapshot(self._process.program, self.space(), threads=threads)
        open_keys = {0}.union(*(self._add_thread(snapshot, thread) for thread in threads))
        mappings = snapshot.space.mappings
        # Under mprotect, a gate opens its pages to everybody.
        skips_protected = snapshot.in_gate and not any(each.key for each in mappings)
        skips_protected &= not has_only_ciphertext(self._process, snapshot.space)
        readable = [
            each
            for each in mappings
            if self._sees_protected or (not each.rights.startswith("--") and each.key in open_keys)
            if not (skips_protected and each.is_left_out_of_cores)
            if not each.path.startswith("[v")
        ]
        fixed = tuple(filter(_is_fixed, readable))
        used = self._process.used_memory([each for each in readable if not _is_fixed(each)])
        size = sum(map(len, used))
        if size > most_bytes or size + sum(each.end - each.start for each in fixed) > MOST_BYTES:
            cause = "it has more than 2 GiB of readable memory in use"
            raise TooLargeError(str(fail(cause, self._process.program)))
        snapshot.fixed = self._fixed_pages(fixed)
        self._add_memory(snapshot, used, [w for each in threads for w in ptrace.cpu_numbers(each)])
        return snapshot


class Cameras(Observer):
    """One for each traced process."""

    def __init__(self) -> None:
        self._cameras: dict[Process, Camera] = {}

    def of(self, process: Process) -> Camera:
        if process not in self._cameras:
            self._cameras[process] = Camera(process)
        return self._cameras[process]

    def on_return(self, thread: Thread, call: SystemCall, result: int) -> None:
        if (name := system_calls.name_of(call.number)) in _CHANGE_MAPPINGS:
            start = result if name == "mmap" else call.arguments[0]
            self.of(thread.process).forget(name, start, call.arguments[1])


def _stop_all(pid: int) -> Iterator[tuple[int, int]]:
    """Each thread and its status. One may start another until it has stopped."""
    seen: set[int] = set()
    while new := {int(each.name) for each in Path(f"/proc/{pid}/task").iterdir()} - seen:
        for thread in sorted(new):
            seen.add(thread)
            with suppress(ProcessLookupError, FileNotFoundError):
                seize(thread, 0)
                ptrace.request(Request.INTERRUPT, thread)
                if (status := wait_for_stop(thread)) is not None and os.WIFSTOPPED(status):
                    yield thread, status


def take_of_running(pid: int, *, sees_protected: bool = False) -> Snapshot:
    """Pauses a process for as long as that takes."""
    if not Path(f"/proc/{pid}").exists():
        raise fail(f"there is no process {pid}")
    stopped: dict[int, int] = {}
    try:
        for thread, status in _stop_all(pid):
            stopped[thread] = status
        process = Process(pid)
        try:
            return Camera(process, sees_protected=sees_protected).take(list(stopped))
        finally:
            process.close()
    finally:
        for thread, status in stopped.items():
            signal = 0 if status >> 16 == Event.STOP else os.WSTOPSIG(status)
            with suppress(ProcessLookupError):
                ptrace.request(Request.DETACH, thread, 0, signal)
