"""Reads the declarations in facts-schema/, for the writers and readers that derive from them."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from ..support import layout

_DECLARATION = re.compile(r"((?:^///.*\n)+)\.decl (\w+)\((.*)\)", re.MULTILINE)
_TEXT_TYPES = {"symbol", "Domain", "Context"}


@functools.cache
def branch_types() -> dict[str, list[str]]:
    """The plan's algebraic types, each with its branches."""
    text = (layout.SCHEMA / "plan.dl").read_text(encoding="utf-8")
    found = re.findall(r"^\.type (\w+) = (.*?)\n\n", text, re.MULTILINE | re.DOTALL)
    return {name: re.findall(r"(\w+) \{", body) for name, body in found}


@dataclass(frozen=True)
class Column:
    name: str
    type: str

    @property
    def is_text(self) -> bool:
        return self.type in _TEXT_TYPES or self.type in branch_types()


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
