"""Copies of the source files that the relations speak of, so that results stand on their own."""

import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path

from ..support.files import digest
from .relations import audit_relations, read_derived, read_facts

MOST_BYTES = 8 << 20
_PLACED = ("trail_stop", "diagnostic")


def _original(field: str) -> Path:
    """Undoes `escape`, bytes that are not UTF-8 included."""
    escape = re.compile(rb"\\(?:\\|x(..))")
    name = escape.sub(lambda e: bytes.fromhex(e[1].decode()) if e[1] else b"\\", field.encode())
    return Path(os.fsdecode(name))


def _content(path: Path, checksum: str) -> bytes | None:
    try:
        if not path.is_file() or path.stat().st_size > MOST_BYTES:
            return None
        content = path.read_bytes()
    except (OSError, ValueError):
        return None
    is_same = checksum in ("", hashlib.md5(content, usedforsecurity=False).hexdigest())
    return content if is_same else None


def _place_of(folder: Path, file: str) -> Path:
    return folder / digest(file)[:16]


def write_listings(facts: Path, derived: Path, folder: Path) -> None:
    """Leaves out a file that has changed since it was compiled, or whose name is ambiguous."""
    origins = defaultdict(set)
    for file, directory, checksum in read_facts(facts, "source_origin"):
        if checksum:  # After `#line`, the compiler names a file that it has not read.
            origins[file].add((_original(directory) / _original(file), checksum))
    for *_, file, _ in read_facts(facts, "side_tag"):
        origins[file].add((_original(file), ""))
    named = {
        row[0] for relation in audit_relations() for row in read_derived(derived, relation.name)
    }
    named |= {row[1] for relation in _PLACED for row in read_derived(derived, relation)}
    named |= {row[0] for row in read_derived(derived, "tag_entry")}
    for file in named:
        match list({_content(*origin) for origin in origins[file]}):
            case [bytes() as content]:
                _place_of(folder, file).write_bytes(content)


def read_listing(folder: Path, file: str) -> list[str] | None:
    path = _place_of(folder, file)
    if not path.is_file():
        return None
    lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines()
    return [line.decode(errors="backslashreplace") for line in lines]
