"""Relations on disk: the engines' tab-separated files, and the CSV files that users audit."""

import csv
import functools
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..support import layout
from ..support.errors import fail
from .documents import read_text
from .schema import Relation, read_relations

_NEEDS_ESCAPE = re.compile("[\x00-\x1f\x7f\\\\\udc80-\udcff]")
_ESCAPED = re.compile(r"\\(\\|x[0-7][0-9a-f])")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NUMBER = "-?[0-9]{1,10}"
_MOST_BYTES = 1 << 30


@functools.cache
def declared() -> dict[str, Relation]:
    return {r.name: r for path in layout.SCHEMA.glob("*.dl") for r in read_relations(path)}


def audit_relations() -> list[Relation]:
    """Each starts with a file, a line and a function."""
    return read_relations(layout.SCHEMA / "audit.dl")


def escape(text: str) -> str:
    """Text as one field of a fact, in the way that facts-schema/types.dl describes."""
    return _NEEDS_ESCAPE.sub(
        lambda found: "\\\\" if found[0] == "\\" else f"\\x{os.fsencode(found[0]).hex()}", text
    )


def unescape(field: str) -> str:
    """Undoes `escape`, except for bytes that are not UTF-8."""
    return _ESCAPED.sub(
        lambda found: "\\" if found[1] == "\\" else chr(int(found[1][1:], 16)), field
    )


def write_facts(directory: Path, relation: str, rows: Iterable[Sequence[object]]) -> None:
    lines = ("\t".join(escape(str(field)) for field in row) + "\n" for row in rows)
    (directory / f"{relation}.facts").write_text("".join(lines), encoding="utf-8")


def _read_rows(path: Path) -> list[list[str]]:
    """Rows with their text still escaped."""
    columns = declared()[path.stem].columns
    row = re.compile("\t".join("[^\t]*" if each.is_text else _NUMBER for each in columns))
    *lines, rest = read_text(path, _MOST_BYTES).split("\n")
    if rest or not all(map(row.fullmatch, lines)):
        raise fail("this file is damaged; analyse the program again", path)
    return [line.split("\t") for line in lines]


def read_facts(directory: Path, relation: str) -> list[list[str]]:
    return _read_rows(directory / f"{relation}.facts")


def read_derived(directory: Path, relation: str) -> list[list[str]]:
    return _read_rows(directory / f"{relation}.csv")


def read_if_derived(directory: Path, relation: str) -> list[list[str]]:
    """For a relation that not all results of this format have."""
    return read_derived(directory, relation) if (directory / f"{relation}.csv").exists() else []


def read_audit(directory: Path, relation: str) -> list[dict[str, str]]:
    """What `write_audit` wrote, which a user may have kept in a repository since."""
    path, columns = directory / f"{relation}.csv", declared()[relation].columns
    reader = csv.DictReader(io.StringIO(read_text(path, _MOST_BYTES), newline=""), strict=True)
    rows = []
    try:
        if missing := [each.name for each in columns if each.name not in (reader.fieldnames or [])]:
            raise fail(f"its header has no column {missing[0]!r}, between commas", f"{path}:1")
        for row in reader:
            numbers = (row[each.name] for each in columns if not each.is_text)
            if None in [*row, *row.values()] or not all(re.fullmatch(_NUMBER, n) for n in numbers):
                raise csv.Error("this row does not fit the header")
            rows.append(row)
    except csv.Error as error:
        raise fail(str(error), f"{path}:{reader.line_num}") from None
    return rows


def _as_text(field: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = unescape(field)
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def write_audit(derived: Path, directory: Path) -> None:
    """Writes each audit relation as sorted RFC 4180 CSV."""
    for relation in audit_relations():
        rows = sorted(
            [
                _as_text(field) if column.is_text else int(field)
                for column, field in zip(relation.columns, row, strict=True)
            ]
            for row in read_derived(derived, relation.name)
        )
        with (directory / f"{relation.name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([[column.name for column in relation.columns], *rows])
