"""Says where in a process an address is, in the words of its source where possible."""

from dataclasses import dataclass
from pathlib import Path

from ..tracing import ptrace
from ..tracing.images import locate
from ..tracing.processes import PAGE
from ..tracing.snapshots import REGISTERS, REGISTERS_PER_THREAD, Snapshot

REGIONS = ("global", "heap", "stack", "registers", "mapping")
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


def _register(address: int) -> str:
    offset = (address - REGISTERS) % REGISTERS_PER_THREAD
    return ptrace.REGISTERS[offset // 8] if offset < PAGE else "vector"


def _allocation(snapshot: Snapshot, address: int) -> tuple[str, str] | None:
    block = next((b for b in reversed(snapshot.blocks) if 0 <= address - b.start < b.size), None)
    if not block or not (found := locate(snapshot.mappings, block.return_address - 1)):
        return None
    image, call = found
    line, symbol = image.line_at(call), image.symbol_at(call)
    name = line.function if line else symbol.name if symbol else image.path.name
    where = f"{line.file}:{line.number}" if line else f"{image.path.name}+{call:#x}"
    return name, f"(a block that it allocated at {where})"


def _in_memory(snapshot: Snapshot, address: int) -> tuple[str, str, str]:
    if found := locate(snapshot.mappings, address):
        image, symbol = found[0], found[0].symbol_at(found[1])
        owner = "" if image.path == snapshot.program else f"of {image.path.name}"
        return "global", symbol.name if symbol else "", owner
    if site := _allocation(snapshot, address):
        return "heap", *site
    mapping = next(each for each in snapshot.mappings if each.holds(address))
    tops = [pointer for pointer in snapshot.stack_pointers if mapping.holds(pointer)]
    if tops and mapping.path != "[heap]":
        return "stack", "live frames" if address >= tops[0] - _RED_ZONE else "dead frames", ""
    regions = {"[heap]": "heap", "[stack]": "stack"}
    name = Path(mapping.path).name if mapping.is_file else ""
    return regions.get(mapping.path, "mapping"), name, ""


def place_of(snapshot: Snapshot, address: int) -> Place:
    if address >= REGISTERS:
        return Place(snapshot.program.name, "registers", _register(address))
    return Place(snapshot.program.name, *_in_memory(snapshot, address))
