"""How an entry of a tag file names things in the program."""

import fnmatch
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from .documents import Table

# A `*` stands for any run of characters, and a `.` leads into a struct that has no name.
_IDENTIFIER = re.compile(r"(?!\d)[\w$*]+")


def identifiers(entry: Table, key: str) -> list[str]:
    names = [name.strip() for name in entry.texts(key)]
    if key == "struct":
        names = [re.sub(r"^(struct|union)\s+", "", name) for name in names]
    for name in names:
        if not all(map(_IDENTIFIER.fullmatch, name.split(".") if key == "field" else [name])):
            raise entry.error(f"{name!r} is not a C identifier", key)
    return names


def file_names(entry: Table) -> tuple[str, ...]:
    names = tuple(name.strip() for name in entry.texts("file"))
    if stray := next((name for name in names if not PurePosixPath(name).name), None):
        raise entry.error(f"{stray!r} is not the name of a file", "file")
    return names


def is_file(path: str, patterns: Iterable[str]) -> bool:
    """A pattern gives the last parts of a path, in each of which a `*` stands for any text."""
    parts = PurePosixPath(path).parts
    return any(
        len(wanted) <= len(parts) and all(map(_is_part, parts[-len(wanted) :], wanted))
        for wanted in (PurePosixPath(each).parts for each in patterns)
    )


def _is_part(part: str, pattern: str) -> bool:
    return fnmatch.fnmatchcase(part, re.sub(r"[?\[]", r"[\g<0>]", pattern))
