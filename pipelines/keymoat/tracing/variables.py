"""Where a frame has its variables, by the debug information."""

import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from ..support import layout
from .images import Image
from .unwinding import Frame


@dataclass(frozen=True)
class Variable:
    function: str
    name: str
    where: str
    addresses: range


@cache
def _frame_base(image: Image, code: int) -> str:
    """The field of a `Frame` that the variables' offsets count from."""
    command = [layout.DWARFDUMP, f"--lookup={code:#x}", "--show-parents", str(image.path)]
    said = subprocess.run(command, capture_output=True, check=False).stdout
    found = re.search(rb"DW_AT_frame_base\s+\(DW_OP_(reg6|reg7|call_frame_cfa)\b", said)
    return {b"reg6": "rbp", b"reg7": "rsp", b"call_frame_cfa": "top"}[found[1]] if found else ""


def variables_of(frame: Frame, image: Image, code: int) -> Iterator[Variable]:
    """Inlined functions may share a slot, so the variables of those that are running come first."""
    entry = symbol.address if (symbol := image.symbol_at(code)) else code
    known = image.symbolized(f"FRAME {entry:#x}").get("Frame", [])
    if not known or not (base := _frame_base(image, entry)):
        return
    running = [each["FunctionName"] for each in image.symbolized(hex(code)).get("Symbol", [])]
    for each in sorted(known, key=lambda each: each["FunctionName"] not in running):
        if each["Name"] and each["Size"] and each.get("FrameOffset") not in (None, ""):
            start = getattr(frame, base) + each["FrameOffset"]
            where = f"{each['DeclFile'].rpartition('/')[2]}:{each['DeclLine']}"
            addresses = range(start, start + int(each["Size"], 16))
            yield Variable(each["FunctionName"], each["Name"], where, addresses)
