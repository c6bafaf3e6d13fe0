"""Reads the declarations in facts-schema/, for the writers and readers that derive from them."""

import re
from dataclasses import dataclass
from pathlib import Path

_DECLARATION = re.compile(r"((?:^///.*\n)+)\.decl (\w+)\((.*)\)", re.MULTILINE)
_TEXT_TYPES = {"symbol", "Domain", "Context"}


@dataclass(frozen=True)
class Column:
    name: str
    type: str

    @property
    def is_text(self) -> bool:
        return self.type in _TEXT_TYPES


@dataclass(frozen=True)
class Relation:
    name: str
    columns: tuple[Column, ...]
    description: str


def read_relations(path: Path) -> list[Relation]:
    """The documented relations of one schema file, in order."""
    return [
        Relation(
            name,
            tuple(Column(*column.split(": ")) for column in columns.split(", ")),
            " ".join(comment.replace("///", "").split()),
        )
        for comment, name, columns in _DECLARATION.findall(path.read_text(encoding="utf-8"))
    ]
