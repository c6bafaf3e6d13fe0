"""Says where in a process an address is, in the words of its source where possible."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..tracing import ptrace
from ..tracing.allocations import Block
from ..tracing.images import Image
from ..tracing.processes import PAGE, Mapping
from ..tracing.snapshots import REGISTERS, REGISTERS_PER_THREAD, Snapshot
from ..tracing.variables import variables_of

REGIONS = ("global", "heap", "stack", "registers", "mapping")
DEAD_FRAMES = "dead frames"
_RED_ZONE = 128


@dataclass(frozen=True, order=True)
class Place:
    """`name` is what an allow-list matches, so it has nothing in it that an edit would shift."""

    program: str
    region: str
    name: str
    detail: str = ""

    def __str__(self) -> str:
        parts = [self.region, f"'{self.name}'" if self.name else "", self.detail]
        return f"{self.program}: {' '.join(filter(None, parts))}"


@dataclass(frozen=True)
class _Part:
    """A region, a name and a detail, and the addresses that have them."""

    addresses: range
    words: tuple[str, str, str]


def _first_at(address: int, parts: Iterable[_Part]) -> _Part:
    """The first part that has `address`, up to where one before it begins."""
    end = 1 << 64
    for part in parts:
        if address in part.addresses:
            return _Part(range(address, min(end, part.addresses.stop)), part.words)
        if address < part.addresses.start:
            end = min(end, part.addresses.start)
    raise AssertionError("the last part is the whole mapping")


def _register(address: int) -> _Part:
    offset = (address - REGISTERS) % REGISTERS_PER_THREAD
    name, size = (ptrace.REGISTERS[offset // 8], 8) if offset < PAGE else ("vector", PAGE)
    return _Part(range(address, address - offset % size + size), ("registers", name, ""))


def _global(snapshot: Snapshot, address: int, image: Image, inside: int) -> _Part:
    symbol, following = image.symbol_at(inside), image.next_symbol(inside)
    end = symbol.address + symbol.size if symbol else following.address if following else 1 << 62
    owner = "" if image.path == snapshot.program else f"of {image.path.name}"
    words = "global", symbol.name if symbol else "", owner
    return _Part(range(address, address + end - inside), words)


def _block(snapshot: Snapshot, block: Block, address: int) -> _Part:
    addresses = range(block.start, block.start + block.size)
    if address not in addresses or not (found := snapshot.space.locate(block.return_address - 1)):
        return _Part(addresses, ("heap", "", ""))
    image, call = found
    line, symbol = image.line_at(call), image.symbol_at(call)
    name = line.function if line else symbol.name if symbol else image.path.name
    where = f"{line.file}:{line.number}" if line else f"{image.path.name}+{call:#x}"
    return _Part(addresses, ("heap", name, f"(a block that it allocated at {where})"))


def _in_frames(snapshot: Snapshot, mapping: Mapping, address: int) -> Iterator[_Part]:
    for stack in snapshot.frames:
        for frame in stack:
            bottom = frame.rsp - _RED_ZONE * (frame is stack[0])
            found = snapshot.space.locate(frame.code)
            if not found or not mapping.holds(frame.rsp) or not bottom <= address < frame.top:
                continue
            for each in variables_of(frame, *found):
                name = f"{each.function}:{each.name}"
                yield _Part(each.addresses, ("stack", name, f"({each.where})"))
            if function := found[0].function_at(found[1]):
                yield _Part(range(frame.rsp, frame.top), ("stack", function, ""))
            yield _Part(range(bottom, frame.rsp), ("stack", "red zone", ""))


def _stack_bottom(snapshot: Snapshot, mapping: Mapping) -> int | None:
    """Where its live frames start, if `mapping` is a stack. A gate has left it at a frame's top."""
    tops = (frame.top for stack in snapshot.frames for frame in stack)
    own = filter(mapping.holds, [*(each - _RED_ZONE for each in snapshot.stack_pointers), *tops])
    return None if mapping.path == "[heap]" else min(own, default=None)


def _in_memory(snapshot: Snapshot, mapping: Mapping, address: int) -> Iterator[_Part]:
    """From the most exact description to the least."""
    if found := snapshot.space.locate(address):
        yield _global(snapshot, address, *found)
    for block in reversed(snapshot.blocks):
        if address < block.start + block.size and block.start < mapping.end:
            yield _block(snapshot, block, address)
    if (bottom := _stack_bottom(snapshot, mapping)) is not None:
        yield from _in_frames(snapshot, mapping, address)
        yield _Part(range(bottom, mapping.end), ("stack", "unnamed frames", ""))
        yield _Part(range(mapping.start, bottom), ("stack", DEAD_FRAMES, ""))
    region = {"[heap]": "heap", "[stack]": "stack"}.get(mapping.path, "mapping")
    name = Path(mapping.path).name if mapping.is_file else ""
    yield _Part(range(mapping.start, mapping.end), (region, name, ""))


def places_in(snapshot: Snapshot, addresses: range) -> Iterator[tuple[Place, range]]:
    address = addresses.start
    while address < addresses.stop:
        if address >= REGISTERS:
            part = _register(address)
        elif mapping := snapshot.space.mapping_at(address):
            part = _first_at(address, _in_memory(snapshot, mapping, address))
        else:  # Only the runs with another key have memory there.
            part = _Part(range(address, address // PAGE * PAGE + PAGE), ("mapping", "", ""))
        end = min(part.addresses.stop, addresses.stop)
        yield Place(snapshot.program.name, *part.words), range(address, end)
        address = end


def caller_in(snapshot: Snapshot) -> str:
    """The innermost function of the program's own, for the thread that has stopped."""
    for frame in snapshot.frames[snapshot.cause] if snapshot.frames else ():
        image, code = snapshot.space.locate(frame.code) or (None, 0)
        name = image.function_at(code) if image and image.path == snapshot.program else ""
        if name and "keymoat_" not in name:
            return name
    return ""
