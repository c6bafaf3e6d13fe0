"""ELF files: their code, their symbols and source lines, and where a process has loaded them."""

import json
import re
import struct
import subprocess
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ..support import layout
from ..support.errors import KeymoatError, fail
from .processes import PAGE, Mapping

# The sections of runtime/gates/gates.S: the gates, and the distances to where they have closed.
_GATES, _EXITS = "keymoat_gates", "keymoat_exits"
_EXECUTABLE = 1
# The note of runtime/coded/crossings.inc for encryption, and where `keymoat_coding` counts stages.
_ENCRYPTED = struct.pack("<I8sQ", 0x4B4D0005, b"keymoat", 2)
_CODING, _STAGES = "__keymoat_coding", 24
_MOST_OVERLAPPING = 32
# What the instrumenter and the optimisers add to the names of a function's copies.
_COPY_SUFFIXES = r"(\.(coded|copy|gated|plain|constprop|isra|\d+))*"


@dataclass(frozen=True)
class Segment:
    address: int
    offset: int
    file_size: int
    size: int
    is_executable: bool


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    is_function: bool


@dataclass(frozen=True)
class Line:
    function: str
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.function} ({self.file}:{self.number})"


class Image:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                self._read_headers(ELFFile(file))
        except (ELFError, ValueError, OverflowError, AssertionError, struct.error):
            raise fail("this is not an ELF file, or it is damaged", path) from None

    def _read_headers(self, elf: ELFFile) -> None:
        self.segments = [
            Segment(
                s["p_vaddr"],
                s["p_offset"],
                s["p_filesz"],
                s["p_memsz"],
                bool(s["p_flags"] & _EXECUTABLE),
            )
            for s in elf.iter_segments("PT_LOAD")
        ]
        if elf["e_machine"] != "EM_X86_64" or not self.segments:
            raise fail("this is not an x86-64 program or shared library", self.path)
        self.is_dynamic = any(elf.iter_segments("PT_DYNAMIC"))
        section = elf.get_section_by_name(_GATES)
        start, size = (section["sh_addr"], section["sh_size"]) if section else (0, 0)
        self.gates = range(start, start + size)
        notes = elf.get_section_by_name(".note.keymoat")
        self.is_encrypted = bool(notes and _ENCRYPTED in notes.data())
        exits = elf.get_section_by_name(_EXITS)
        self.gate_exits = {
            exits["sh_addr"] + 4 * number + distance
            for number, (distance,) in enumerate(struct.iter_unpack("i", exits.data()))
        } if exits else set()  # fmt: skip

    def _read_symbols(self) -> Iterator[Symbol]:
        with self.path.open("rb") as file:
            for table in ELFFile(file).iter_sections():
                for each in table.iter_symbols() if isinstance(table, SymbolTableSection) else ():
                    kind = each["st_info"]["type"]
                    if kind in ("STT_FUNC", "STT_OBJECT") and each["st_shndx"] != "SHN_UNDEF":
                        yield Symbol(
                            each.name, each["st_value"], each["st_size"], kind == "STT_FUNC"
                        )

    @cached_property
    def symbols(self) -> list[Symbol]:
        """By address. Of those at one address, the smallest with the shortest name is the last."""
        try:
            found = [each for each in self._read_symbols() if each.size or each.is_function]
        except (ELFError, ValueError, OverflowError, AssertionError):
            return []
        return sorted(found, key=lambda each: (each.address, -each.size, -len(each.name)))

    def symbol_at(self, address: int) -> Symbol | None:
        after = bisect_right(self.symbols, address, key=lambda each: each.address)
        near = reversed(self.symbols[max(0, after - _MOST_OVERLAPPING) : after])
        return next((each for each in near if address < each.address + each.size), None)

    def next_symbol(self, address: int) -> Symbol | None:
        after = bisect_right(self.symbols, address, key=lambda each: each.address)
        return self.symbols[after] if after < len(self.symbols) else None

    def function_at(self, address: int) -> str:
        """By its symbol, so never one that is inlined."""
        symbol = self.symbol_at(address)
        return symbol.name.partition(".")[0] if symbol else ""

    def entries_of(self, function: str) -> set[int]:
        """The addresses of a function and of its copies."""
        is_it = re.compile(re.escape(function) + _COPY_SUFFIXES).fullmatch
        return {each.address for each in self.symbols if each.is_function and is_it(each.name)}

    @cache  # noqa: B019 (images are kept for the whole run anyway)
    def symbolized(self, question: str) -> dict[str, Any]:
        """The answer of llvm-symbolizer."""
        command = [layout.SYMBOLIZER, f"--obj={self.path}", "--output-style=JSON"]
        command += ["--relativenames", "--no-debuginfod", question]
        answer = subprocess.run(command, capture_output=True, check=False).stdout
        return dict(json.loads(answer or "[{}]")[0])

    def line_at(self, address: int) -> Line | None:
        found = self.symbolized(hex(address)).get("Symbol", [{}])[0]
        return (
            Line(found["FunctionName"], found["FileName"], found["Line"])
            if found.get("Line")
            else None
        )

    def describe_code(self, address: int) -> str:
        symbol = self.symbol_at(address)
        where = f"{self.path.name}+{address:#x}"
        return str(self.line_at(address) or (f"{symbol.name} ({where})" if symbol else where))


@cache
def _image(path: str) -> Image | None:
    try:
        return Image(Path(path)) if Path(path).is_file() else None
    except (KeymoatError, OSError):
        return None


def loaded_images(mappings: Sequence[Mapping]) -> Iterator[tuple[Image, int]]:
    """Each image whose code is mapped, and what was added to its addresses."""
    with_code = {each.path for each in mappings if each.is_file and "x" in each.rights}
    for mapping in mappings:
        if mapping.path in with_code and (image := _image(mapping.path)):
            with_code.remove(mapping.path)
            yield image, mapping.start - image.segments[0].address // PAGE * PAGE


class AddressSpace:
    """The mappings of a process at one moment, and the images in them."""

    def __init__(self, mappings: Sequence[Mapping]) -> None:
        self.mappings = mappings
        self.images = list(loaded_images(mappings))
        self._located: dict[int, tuple[Image, int] | None] = {}

    @cached_property
    def stage_counters(self) -> list[int]:
        """Empty unless the process is encrypted."""
        if not any(image.is_encrypted for image, _ in self.images):
            return []
        runtimes = ((image, bias) for image, bias in self.images if image.gates)
        return [
            bias + symbol.address + _STAGES
            for image, bias in runtimes
            for symbol in image.symbols
            if symbol.name == _CODING
        ]

    def mapping_at(self, address: int) -> Mapping | None:
        after = bisect_right(self.mappings, address, key=lambda each: each.start)
        return (
            self.mappings[after - 1] if after and self.mappings[after - 1].holds(address) else None
        )

    def locate(self, address: int) -> tuple[Image, int] | None:
        """The image that `address` is in, and the address as that file has it."""
        if address not in self._located:
            found = (
                (image, address - bias)
                for image, bias in self.images
                for each in image.segments
                if 0 <= address - bias - each.address < each.size
            )
            self._located[address] = next(found, None)
        return self._located[address]
