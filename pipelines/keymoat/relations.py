"""Relations on disk: the engines' tab-separated files, and the CSV files that users audit."""

import csv
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from . import layout
from .schema import read_relations

_NEEDS_ESCAPE = re.compile("[\x00-\x1f\x7f\\\\\udc80-\udcff]")
_ESCAPED = re.compile(r"\\(\\|x[0-7][0-9a-f])")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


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
    return [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n")[:-1]]


def read_facts(directory: Path, relation: str) -> list[list[str]]:
    return _read_rows(directory / f"{relation}.facts")


def read_derived(directory: Path, relation: str) -> list[list[str]]:
    return _read_rows(directory / f"{relation}.csv")


def _as_text(field: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    text = unescape(field)
    return "'" + text if text.startswith(_FORMULA_STARTS) else text


def write_audit(derived: Path, directory: Path) -> None:
    """Writes each audit relation as sorted RFC 4180 CSV."""
    for relation in read_relations(layout.SCHEMA / "audit.dl"):
        rows = sorted(
            [
                _as_text(field) if column.is_text else int(field)
                for column, field in zip(relation.columns, row, strict=True)
            ]
            for row in read_derived(derived, relation.name)
        )
        with (directory / f"{relation.name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([[column.name for column in relation.columns], *rows])
