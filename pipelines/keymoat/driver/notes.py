"""A link's part in summaries: it finds the libraries that may have one, and adds the notes."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..formats.results import NEEDED, NOTES
from ..support import layout
from ..support.errors import run_tool

_SHARED_OBJECT = b"\x7fELF", b"\x03\x00"


def shared_libraries(trace: Path, directory: Path) -> Iterator[Path]:
    """Those among the inputs that a link in `directory` has listed, in order."""
    for line in dict.fromkeys(trace.read_bytes().splitlines()):
        path = directory / os.fsdecode(line)
        if os.path.isfile(path):  # noqa: PTH113 (a line of a link map may be too long for a name)
            with path.open("rb") as file:
                header = file.read(18)
            if (header[:4], header[16:]) == _SHARED_OBJECT:
                yield path.resolve()


def as_objects(bitcode: Path, folder: Path) -> list[str]:
    """What to link for the notes that the analysis has left beside `bitcode`."""
    if not (content := bitcode.with_suffix(NOTES).read_bytes()):
        return []
    (folder / "notes").write_bytes(content)
    needed = bitcode.with_suffix(NEEDED).read_text(encoding="utf-8").splitlines()
    lines = ['.section .note.keymoat, "a", @note', ".p2align 2"]
    lines += [f'.reloc ., R_X86_64_NONE, "{name}"' for name in needed]
    lines += ['.incbin "notes"', '.section .note.GNU-stack, "", @progbits']
    (folder / "notes.s").write_text("\n".join(lines) + "\n", encoding="utf-8")
    run_tool([layout.CLANG, "-c", "notes.s"], folder)
    return [str(folder / "notes.o")]
