"""Single-steps one call of a function, and sees what each of its stores leaves in memory."""

import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass

import iced_x86 as iced

from ..support.errors import fail
from . import ptrace
from .processes import Process
from .ptrace import Request
from .tracer import Thread

# A confidential VM's memory is encrypted in blocks of this size.
BLOCK = 16
MOST_STEPS = 100_000_000
_LONGEST_INSTRUCTION = 15
_LONGEST_SAVED_STATE = 1 << 14
_WRITES = {
    iced.OpAccess.WRITE,
    iced.OpAccess.COND_WRITE,
    iced.OpAccess.READ_WRITE,
    iced.OpAccess.READ_COND_WRITE,
}
_PLACES = {
    getattr(iced.Register, name.upper().removesuffix("_BASE")): at
    for at, name in enumerate(ptrace.REGISTERS)
    if name.endswith("_base") or name.startswith("r")
}
_RIP, _RSP = map(ptrace.REGISTERS.index, ("rip", "rsp"))


@dataclass(frozen=True)
class _Target:
    """An address is `offset` plus the sum of some registers, each times a factor."""

    terms: list[tuple[int, int]]
    offset: int
    size: int

    def blocks(self, registers: memoryview) -> range:
        start = (self.offset + sum(registers[at] * factor for at, factor in self.terms)) % (1 << 64)
        return range(start - start % BLOCK, start + self.size, BLOCK)


def _targets_at(process: Process, address: int) -> list[_Target]:
    instruction = iced.Decoder(64, process.read(address, _LONGEST_INSTRUCTION), ip=address).decode()
    if instruction.is_invalid or (instruction.is_vsib and "scatter" in str(instruction)):
        raise fail(f"cannot follow the instruction at {address:#x}: {instruction}", process.program)
    targets = []
    for used in iced.InstructionInfoFactory().info(instruction).used_memory():
        if used.access in _WRITES:
            terms = (used.segment, 1), (used.base, 1), (used.index, used.scale)
            sizes = map(iced.MemorySizeExt.size, (used.memory_size, instruction.memory_size))
            known = [(_PLACES[name], factor) for name, factor in terms if name in _PLACES]
            size = next(filter(None, sizes), _LONGEST_SAVED_STATE)
            targets.append(_Target(known, used.displacement, size))
    return targets


def stores_of_call(thread: Thread) -> Iterator[tuple[int, int, bytes, bytes]]:
    """For each block that a store touches: the instruction, the block, and its content before and
    after. The thread has just entered the function, and is left where that returns to."""
    process, tid = thread.process, thread.tid
    known: dict[int, list[_Target]] = {}
    # Its clock is read again whenever the kernel has changed it, so no two runs would be alike.
    clock = next((each for each in process.mappings() if each.path == "[vdso]"), None)
    registers = memoryview(ptrace.general_registers(tid)).cast("Q")
    end, pending = (process.word(registers[_RSP]), registers[_RSP] + 8), 0
    for _ in range(MOST_STEPS):
        code = registers[_RIP]
        if (code, registers[_RSP]) == end:
            return
        if code not in known:
            known[code] = [] if clock and clock.holds(code) else _targets_at(process, code)
        blocks = [block for target in known[code] for block in target.blocks(registers)]
        before = [process.read(block, BLOCK) for block in blocks]
        ptrace.request(Request.SINGLE_STEP, tid, 0, pending)
        status = os.waitpid(tid, ptrace.WAIT_FOR_THREADS)[1]
        if not os.WIFSTOPPED(status) or status >> 16:
            raise fail("the function ends, forks or executes a program; name one that returns")
        pending = 0 if os.WSTOPSIG(status) == signal.SIGTRAP else os.WSTOPSIG(status)
        for block, old in () if pending else zip(blocks, before, strict=True):
            yield code, block, old.ljust(BLOCK, b"\0"), process.read(block, BLOCK)
        registers = memoryview(ptrace.general_registers(tid)).cast("Q")
    raise fail(f"the function takes over {MOST_STEPS:,} instructions; name a shorter one")
