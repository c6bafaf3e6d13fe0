"""ELF files: their code, their symbols and source lines, and where a process has loaded them."""

import json
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from ..support import layout
from ..support.errors import KeymoatError, fail
from .processes import PAGE, Mapping

# The section that runtime/gates/gates.S puts the gates in.
_GATES = "keymoat_gates"
_EXECUTABLE = 1
# What the instrumenter and the optimisers add to the names of a function's copies.
_COPY_SUFFIXES = r"(\.(copy|gated|plain|constprop|isra|\d+))*"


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
        except (ELFError, ValueError, OverflowError, AssertionError):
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
        try:
            return list(self._read_symbols())
        except (ELFError, ValueError, OverflowError, AssertionError):
            return []

    def symbol_at(self, address: int) -> Symbol | None:
        around = (each for each in self.symbols if 0 <= address - each.address < each.size)
        return min(around, key=lambda each: (each.size, len(each.name)), default=None)

    def entries_of(self, function: str) -> set[int]:
        """The addresses of a function and of its copies."""
        is_it = re.compile(re.escape(function) + _COPY_SUFFIXES).fullmatch
        return {each.address for each in self.symbols if each.is_function and is_it(each.name)}

    @cache  # noqa: B019 (images are kept for the whole run anyway)
    def line_at(self, address: int) -> Line | None:
        command = [layout.SYMBOLIZER, f"--obj={self.path}", "--output-style=JSON"]
        command += ["--relativenames", "--no-debuginfod", hex(address)]
        answer = json.loads(
            subprocess.run(command, capture_output=True, check=False).stdout or "[{}]"
        )
        found = answer[0].get("Symbol", [{}])[0]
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


def locate(mappings: Sequence[Mapping], address: int) -> tuple[Image, int] | None:
    """The image that `address` is in, and the address as that file has it."""
    for image, bias in loaded_images(mappings):
        if any(0 <= address - bias - each.address < each.size for each in image.segments):
            return image, address - bias
    return None
