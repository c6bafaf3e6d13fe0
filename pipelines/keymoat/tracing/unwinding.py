"""The frames of a stopped thread, from the unwind tables of the code that it runs."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from io import BytesIO

from elftools.common.exceptions import DWARFError, ELFError
from elftools.dwarf.callframe import FDE, CallFrameInfo
from elftools.dwarf.structs import DWARFStructs
from elftools.elf.elffile import ELFFile

from .images import AddressSpace, Image
from .processes import Process

_MOST_FRAMES = 256
_RBP, _RSP, _RIP = 6, 7, 16
# The version and the encodings that every linker gives the index of .eh_frame.
_INDEX_HEADER = bytes([1, 0x1B, 0x03, 0x3B])


@dataclass(frozen=True)
class Frame:
    """`code` is in the instruction that runs or calls. `top` is just past the return address."""

    code: int
    rsp: int
    rbp: int
    top: int


@dataclass(frozen=True)
class _Step:
    """How to get to the caller. Its rbp may be saved, at a distance from the frame's top."""

    register: int
    distance: int
    saved_rbp: int | None


# An exception must not be unwound past a reverse gate, so its table hides the frame that it has.
_REVERSE_GATE = _Step(_RBP, 16, -16)


@cache
def _tables(image: Image) -> tuple[list[tuple[int, int]], CallFrameInfo] | None:
    """The start of each function with the offset of its entry, and the entries."""
    with image.path.open("rb") as file:
        elf = ELFFile(file)
        index, entries = map(elf.get_section_by_name, (".eh_frame_hdr", ".eh_frame"))
        if not index or not entries or not index.data().startswith(_INDEX_HEADER):
            return None
        base, start, data = index["sh_addr"], entries["sh_addr"], entries.data()
        (count,) = struct.unpack_from("I", index.data(), 8)
        pairs = struct.iter_unpack("ii", index.data()[12:][: 8 * count])
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    return (
        [(base + code, base + entry - start) for code, entry in pairs],
        CallFrameInfo(BytesIO(data), len(data), start, structs, for_eh_frame=True),
    )


@cache
def _step_at(image: Image, code: int) -> _Step | None:
    try:
        index, entries = _tables(image) or ([], None)
        after = bisect_right(index, code, key=lambda pair: pair[0])
        if not entries or not after:
            return None
        # The public way parses all entries, which takes seconds for a large library.
        entry = entries._parse_entry_at(index[after - 1][1])
        if not isinstance(entry, FDE):
            return None
        rows = [row for row in entry.get_decoded().table if row["pc"] <= code]
    except (ELFError, DWARFError, OSError, ValueError, AssertionError, struct.error):
        return None
    if not rows or code >= entry["initial_location"] + entry["address_range"]:
        return None
    top, rbp, back = rows[-1]["cfa"], rows[-1].get(_RBP), rows[-1].get(_RIP)
    if not back or back.type != "OFFSET":
        return _REVERSE_GATE if code in image.gates else None
    saved_rbp = rbp.arg if rbp and rbp.type == "OFFSET" else None
    return _Step(top.reg, top.offset, saved_rbp) if top.reg in (_RBP, _RSP) else None


def frames(process: Process, space: AddressSpace, registers: dict[str, int]) -> Iterator[Frame]:
    """From the innermost on, for as long as the tables are plain. Those of a signal are not."""
    code, rsp, rbp = registers["rip"], registers["rsp"], registers["rbp"]
    for _ in range(_MOST_FRAMES):
        found = space.locate(code)
        if not (step := found and _step_at(*found)):
            return
        top = (rbp if step.register == _RBP else rsp) + step.distance
        yield Frame(code, rsp, rbp, top)
        rbp = rbp if step.saved_rbp is None else process.word(top + step.saved_rbp)
        code, rsp = process.word(top - 8) - 1, top
