"""`keymoat scan`: the instructions outside keymoat's gates that could open a protection key."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..support import layout
from ..support.errors import fail
from ..tracing.images import Image
from ..tracing.processes import PAGE

# XRSTOR is 0F AE /5 with a memory operand; with a register it is LFENCE. A jump may land on any
# byte, so where instructions start does not matter.
_SEQUENCES = re.compile(rb"(?=(\x0f\x01\xef)|\x0f\xae[\x28-\x2f\x68-\x6f\xa8-\xaf])")


@dataclass(frozen=True)
class Stray:
    instruction: str
    address: int
    where: str


def _where(image: Image, address: int, *, is_code: bool) -> str:
    if not is_code:
        return "in data that shares a page with code"
    symbol = image.symbol_at(address)
    line = image.line_at(address)
    name = f"in {symbol.name}+{address - symbol.address:#x}" if symbol else "in code with no symbol"
    return f"{name} ({line.file}:{line.number})" if line else name


def strays_in(image: Image) -> Iterator[Stray]:
    content = image.path.read_bytes()
    for segment in (each for each in image.segments if each.is_executable):
        code = range(segment.offset, segment.offset + segment.file_size)
        if code.stop > len(content):
            raise fail("this file is truncated", image.path)
        # The loader maps whole pages.
        for found in _SEQUENCES.finditer(
            content, code.start // PAGE * PAGE, -(-code.stop // PAGE) * PAGE
        ):
            address = segment.address + found.start() - segment.offset
            if address not in image.gates:
                where = _where(image, address, is_code=found.start() in code)
                yield Stray("WRPKRU" if found[1] else "XRSTOR", address, where)


def libraries_of(image: Image) -> list[Path]:
    """The system's loader finds them as it would for a run, and runs none of their code."""
    if not image.is_dynamic:
        return []
    done = subprocess.run(
        [layout.LOADER, "--list", image.path.absolute()], capture_output=True, check=False
    )
    if done.returncode and b"statically linked" not in done.stdout + done.stderr:
        cause = (
            os.fsdecode(done.stderr).strip().partition("libraries: ")[2] or "the loader refuses it"
        )
        raise fail(f"cannot find all its libraries: {cause}", image.path)
    paths = re.findall(rb"^\t(?:.* => )?(.*/.*) \(0x\w+\)$", done.stdout, re.MULTILINE)
    return [Path(os.fsdecode(path)) for path in paths]


def link_warnings(output: Path) -> list[str]:
    return [
        f"{output.name}: warning: the bytes of {each.instruction} occur at {each.address:#x}, "
        f"{each.where}; code that is hijacked to there can open the key"
        for each in strays_in(Image(output))
    ]
