"""A process, as /proc shows it to its tracer."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

PAGE = 4096

_HEADER = re.compile(r"(\w+)-(\w+) (\S+) (\w+) \S+ \S+ *(.*)")


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    rights: str
    offset: int
    path: str
    key: int = 0
    is_left_out_of_cores: bool = False

    @property
    def is_file(self) -> bool:
        return self.path.startswith("/")

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end


def _mapping(block: str) -> Mapping:
    header = _HEADER.match(block)
    assert header
    start, end, rights, offset, path = header.groups()
    key = re.search(r"^ProtectionKey: +(\d+)", block, re.MULTILINE)
    is_left_out = re.search(r"^VmFlags:.* dd\b", block, re.MULTILINE)
    numbers = int(start, 16), int(end, 16)
    return Mapping(
        *numbers, rights, int(offset, 16), path, int(key[1]) if key else 0, bool(is_left_out)
    )


def status_of(thread: int, field: str) -> str:
    text = Path(f"/proc/{thread}/status").read_text(encoding="utf-8", errors="replace")
    return text.partition(f"\n{field}:")[2].split()[0]


class Process:
    """One address space: a program that executes another is a new one."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.folder = Path(f"/proc/{pid}")
        self.program = (self.folder / "exe").readlink()
        self._memory = os.open(self.folder / "mem", os.O_RDWR | os.O_CLOEXEC)

    def close(self) -> None:
        os.close(self._memory)

    def read(self, address: int, size: int) -> bytes:
        """Protection keys and permissions do not apply. Empty if nothing is there."""
        try:
            return os.pread(self._memory, size, address)
        except (OSError, OverflowError):
            return b""

    def word(self, address: int) -> int:
        return int.from_bytes(self.read(address, 8), "little")

    def write(self, address: int, data: bytes) -> None:
        os.pwrite(self._memory, data, address)

    def mappings(self, *, with_keys: bool = False) -> list[Mapping]:
        text = os.fsdecode((self.folder / ("smaps" if with_keys else "maps")).read_bytes())
        return [_mapping(block) for block in re.split(r"\n(?=[0-9a-f]+-)", text) if block]

    def used_memory(self, mappings: Sequence[Mapping]) -> list[range]:
        """An anonymous page that is neither resident nor swapped out holds only zeros."""
        used = [range(each.start, each.end) for each in mappings if each.is_file]
        with (self.folder / "pagemap").open("rb", buffering=0) as file:
            for each in (each for each in mappings if not each.is_file):
                size, offset = (each.end - each.start) // PAGE * 8, each.start // PAGE * 8
                used += [
                    range(each.start + PAGE * run.start(), each.start + PAGE * run.end())
                    for run in re.finditer(
                        rb"[\x40-\xff]+", os.pread(file.fileno(), size, offset)[7::8]
                    )
                ]
        return used
