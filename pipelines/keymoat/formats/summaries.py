"""What a hardened library says of its exported functions, and the ELF notes that carry it.

A library has its summary in itself, so whatever installs, copies or strips the one does so with the
other. A program has a digest of each function's claims that it was hardened for, and the runtime
looks those up in the library. runtime/base/summaries.c reads the same notes.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.segments import NoteSegment

from ..support.errors import KeymoatError, fail

FORMAT = 1
_OWNER = "keymoat"
_MOST_BYTES = 64 << 20
_CODE_DIGEST_SIZE = hashlib.sha256().digest_size
_EXECUTABLE = 1  # PF_X
_CLAIM_COLUMNS = 3
_MODES = ("keys", "mask", "encrypt")


class _Note(IntEnum):
    OFFER = 0x4B4D0001  # The digest of the library's name, then the sorted ones of its functions.
    EXPECTATION = 0x4B4D0002  # One of each, then both names.
    SUMMARY = 0x4B4D0003  # Compressed JSON.
    CODE = 0x4B4D0004  # The SHA-256 of the library's executable segments.
    CODEC = 0x4B4D0005  # An index into _MODES, if not 0. runtime/coded/crossings.inc writes it.
    SEAL = 0x4B4D0006  # Zeros. The unit was linked with --keymoat-seal.


def _short_digest(value: object) -> bytes:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()[:8]


def _note(kind: _Note, content: bytes) -> bytes:
    owner = f"{_OWNER}\0".encode()
    return (
        struct.pack("<3I", len(owner), len(content), kind)
        + owner
        + content.ljust(-(-len(content) // 4) * 4, b"\0")
    )


def seal_note() -> bytes:
    return _note(_Note.SEAL, bytes(8))


@dataclass(frozen=True)
class Summary:
    library: str
    # The name by which the process knows each. A library with one domain has none here.
    domains: dict[str, str]
    # For each function, rows of a claim, its port and its detail, as in `library_summary`.
    functions: dict[str, list[list[str]]]

    def _digest(self, function: str) -> bytes:
        return _short_digest([FORMAT, function, self.functions[function], self.domains])

    def _offer(self) -> bytes:
        return _short_digest(self.library) + b"".join(sorted(map(self._digest, self.functions)))

    def as_notes(self) -> bytes:
        """For the library itself, which `stamp` completes after its link."""
        text = json.dumps({"format": FORMAT, **asdict(self)}, sort_keys=True)
        return (
            _note(_Note.OFFER, self._offer())
            + _note(_Note.SUMMARY, zlib.compress(text.encode()))
            + _note(_Note.CODE, bytes(_CODE_DIGEST_SIZE))
        )

    def expectations(self, functions: Iterable[str]) -> bytes:
        """The notes of a program that calls these."""
        library = _short_digest(self.library)
        names = {each: f"{self.library}\0{each}\0".encode() for each in functions}
        return b"".join(
            _note(_Note.EXPECTATION, library + self._digest(each) + text)
            for each, text in names.items()
        )


def _notes_in(elf: ELFFile) -> dict[int | str, Any]:
    segments = (each for each in elf.iter_segments() if isinstance(each, NoteSegment))
    found = (note for each in segments for note in each.iter_notes())
    return {note["n_type"]: note for note in found if note["n_name"] == _OWNER}


def _code_digest(elf: ELFFile) -> bytes:
    code = (each.data() for each in elf.iter_segments("PT_LOAD") if each["p_flags"] & _EXECUTABLE)
    return hashlib.sha256(b"".join(code)).digest()


def stamp(library: Path) -> None:
    """Ties the summary in a library that has just been linked to its code."""
    with library.open("r+b") as file:
        elf = ELFFile(file)
        if not (note := _notes_in(elf).get(_Note.CODE)):
            cause = "the linker script leaves the section .note.keymoat out of the note segments"
            raise fail(cause, library)
        digest = _code_digest(elf)
        file.seek(note["n_offset"] + note["n_size"] - len(digest))
        file.write(digest)


def _refusal(path: Path, cause: str) -> KeymoatError:
    return fail(f"{cause}; harden the library again", path)


def _is_well_formed(summary: Summary) -> bool:
    rows = [row for each in summary.functions.values() for row in each]
    texts = [summary.library, *summary.domains.values(), *(text for row in rows for text in row)]
    return {len(row) for row in rows} <= {_CLAIM_COLUMNS} and {*map(type, texts)} == {str}


def _parse(path: Path, content: bytes) -> Summary:
    try:
        fields = json.loads(zlib.decompressobj().decompress(content, _MOST_BYTES))
        if (version := fields.pop("format")) != FORMAT:
            cause = f"its summary is in format {version!r}, and this keymoat reads {FORMAT}"
            raise _refusal(path, cause)
        if _is_well_formed(summary := Summary(**fields)):
            return summary
    except (zlib.error, ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise _refusal(path, "its summary is damaged")


def read_summary(path: Path, mode: str = _MODES[0]) -> Summary | None:
    """That of the shared library at `path`, if it has one. It must be protected in that `mode`."""
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            notes = {kind: note["n_descdata"] for kind, note in _notes_in(elf).items()}
            if not notes.keys() - {_Note.EXPECTATION, _Note.CODEC}:
                return None
            code = _code_digest(elf)
    except ELFError as error:
        raise fail(f"cannot read the notes of this library: {error}", path) from None
    summary = _parse(path, notes.get(_Note.SUMMARY, b""))
    if notes.get(_Note.OFFER) != summary._offer() or notes.get(_Note.CODE) != code:
        raise _refusal(path, "its summary was made for another build")
    if int.from_bytes(notes.get(_Note.CODEC, b""), "little") != _MODES.index(mode):
        cause = f"it was not linked with --keymoat-protect={mode}, and a process has one mode"
        raise _refusal(path, cause)
    return summary
