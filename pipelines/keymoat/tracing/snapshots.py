"""All that a read bug could see in a stopped process: its readable pages and its registers."""

import ctypes
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ..support.errors import fail
from . import ptrace
from .allocations import Block
from .images import locate
from .processes import PAGE, Mapping, Process
from .ptrace import Event, Request
from .tracer import seize, wait_for_stop

MOST_BYTES = 2 << 30
ZEROS = bytes(PAGE)

# Registers are pages too, at addresses that no process has. The general ones come first.
REGISTERS = 1 << 60
REGISTERS_PER_THREAD = 16 * PAGE

_XSAVE_HEADER, _XSAVE_COMPONENTS = 512, 576
_PKRU_COMPONENT = 9
# mov eax, 13; mov ecx, 9; push rbx; cpuid; mov eax, ebx; pop rbx; ret
_ASK_FOR_PKRU_OFFSET = bytes.fromhex("b80d000000 b909000000 53 0fa2 89d8 5b c3")

# Most pages are the same in every snapshot, so each content is kept once.
_contents: dict[bytes, bytes] = {}


@dataclass
class Snapshot:
    program: Path
    mappings: list[Mapping]
    pages: dict[int, bytes] = field(default_factory=dict)
    stack_pointers: list[int] = field(default_factory=list)
    in_gate: bool = False
    blocks: list[Block] = field(default_factory=list)

    def add(self, address: int, data: bytes) -> None:
        for at in range(0, len(data), PAGE):
            if (page := data[at : at + PAGE].ljust(PAGE, b"\0")) != ZEROS:
                self.pages[address + at] = _contents.setdefault(page, page)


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


def _without(words: Sequence[int], address: int, page: bytes) -> bytes:
    """A CPU's number has few values, so it can keep step with the keys by chance."""
    for at in (word - address for word in words if 0 <= word - address < len(page)):
        page = page[:at] + bytes(4) + page[at + 4 :]
    return page


def _is_in_gate(registers: dict[str, int], mappings: Sequence[Mapping]) -> bool:
    """The thread is on a protected stack, or between the two stacks."""
    stack = next((each for each in mappings if each.holds(registers["rsp"])), None)
    code = locate(mappings, registers["rip"])
    return bool(stack and stack.is_left_out_of_cores) or bool(code and code[1] in code[0].gates)


def take(process: Process, threads: Sequence[int]) -> Snapshot:
    """What a thread inside a gate can see does not count. What any other can see does."""
    snapshot = Snapshot(process.program, process.mappings(with_keys=True))
    has_keys = any(mapping.key for mapping in snapshot.mappings)
    open_keys = {0}
    for number, thread in enumerate(threads):
        registers = ptrace.registers(thread)
        snapshot.stack_pointers.append(registers["rsp"])
        if _is_in_gate(registers, snapshot.mappings):
            snapshot.in_gate = True
            continue
        vectors = ptrace.vector_registers(thread)
        open_keys |= _open_keys(vectors) if has_keys else set()
        general = ptrace.general_registers(thread).ljust(PAGE, b"\0")
        snapshot.add(REGISTERS + number * REGISTERS_PER_THREAD, general + _without_header(vectors))

    # Under mprotect, a gate opens its pages to everybody.
    skips_protected = snapshot.in_gate and not has_keys
    total, noise = 0, [word for thread in threads for word in ptrace.cpu_numbers(thread)]
    for mapping in snapshot.mappings:
        is_open = not mapping.rights.startswith("--") and mapping.key in open_keys
        if (
            is_open
            and not (skips_protected and mapping.is_left_out_of_cores)
            and not mapping.path.startswith("[v")
        ):
            pages = process.used_pages(mapping)
            if (total := total + len(pages) * PAGE) > MOST_BYTES:
                raise fail("it has more than 2 GiB of readable memory in use", process.program)
            for address in pages:
                snapshot.add(address, _without(noise, address, process.read(address, PAGE)))
    return snapshot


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


def take_of_running(pid: int) -> Snapshot:
    """Pauses a process for as long as that takes."""
    if not Path(f"/proc/{pid}").exists():
        raise fail(f"there is no process {pid}")
    stopped: dict[int, int] = {}
    try:
        for thread, status in _stop_all(pid):
            stopped[thread] = status
        process = Process(pid)
        try:
            return take(process, list(stopped))
        finally:
            process.close()
    finally:
        for thread, status in stopped.items():
            signal = 0 if status >> 16 == Event.STOP else os.WSTOPSIG(status)
            with suppress(ProcessLookupError):
                ptrace.request(Request.DETACH, thread, 0, signal)
