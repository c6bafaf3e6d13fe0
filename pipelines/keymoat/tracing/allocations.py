"""Remembers which call allocated each heap block."""

from dataclasses import dataclass
from functools import partial

from .breakpoints import Breakpoints, OnReturn
from .processes import Process
from .tracer import Observer, Thread

# The registers whose product is the size. These are the ABI of C's allocator, not a target's names.
_SIZES = {
    "malloc": ("rdi",),
    "calloc": ("rdi", "rsi"),
    "realloc": ("rsi",),
    "aligned_alloc": ("rsi",),
    "posix_memalign": ("rdx",),
}


@dataclass(frozen=True)
class Block:
    start: int
    size: int
    return_address: int


class Allocations(Observer):
    def __init__(self, breakpoints: Breakpoints) -> None:
        self._blocks: dict[Process, list[Block]] = {}
        for function in _SIZES:
            breakpoints.watch(function, partial(self._on_entry, function))

    def blocks_of(self, process: Process) -> list[Block]:
        """Oldest first, and freed ones too."""
        return list(self._blocks.get(process, []))

    def on_fork(self, parent: Process, child: Process) -> None:
        self._blocks[child] = self.blocks_of(parent)

    def _on_entry(self, function: str, thread: Thread, before: dict[str, int]) -> OnReturn:
        size, caller = 1, thread.process.word(before["rsp"])
        for register in _SIZES[function]:
            size *= before[register]

        def on_return(thread: Thread, after: dict[str, int]) -> None:
            is_indirect = function == "posix_memalign"
            if start := thread.process.word(before["rdi"]) if is_indirect else after["rax"]:
                self._blocks.setdefault(thread.process, []).append(Block(start, size, caller))

        return on_return
