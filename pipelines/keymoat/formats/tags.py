"""Tags from side files: by function and variable, by parameter, or by struct field."""

import fnmatch
import re
from dataclasses import dataclass
from pathlib import Path

from .documents import Table, read_document

KINDS = {"cryptotag": "secret", "mxortag": "mxor", "publictag": "public"}

# Each kind of subject, and the key that says where to look for it.
_SCOPES = {"variable": "function", "parameter": "function", "field": "struct"}
# A `*` stands for any run of characters, and a `.` leads into a struct that has no name.
_IDENTIFIER = re.compile(r"(?!\d)[\w$*]+")


@dataclass(frozen=True)
class Tag:
    kind: str
    domain: str
    role: str
    scope: str
    name: str
    path: Path
    line: int
    is_blanket: bool = False

    @property
    def is_pattern(self) -> bool:
        return "*" in self.scope + self.name

    def subjects(self, known: dict[str, set[str]]) -> list[tuple[str, str]]:
        """The scopes and names that this stands for."""
        if not self.is_pattern:
            return [(self.scope, self.name)]
        names = fnmatch.filter(known, self.name)
        return sorted((s, name) for name in names for s in fnmatch.filter(known[name], self.scope))

    @property
    def text(self) -> str:
        if not self.scope:
            return f"global variable '{self.name}'"
        return f"{self.role} '{self.name}' of '{self.scope}'"


def _names(entry: Table, key: str) -> list[str]:
    names = [name.strip() for name in entry.texts(key)]
    if key == "struct":
        names = [re.sub(r"^(struct|union)\s+", "", name) for name in names]
    for name in names:
        if not all(map(_IDENTIFIER.fullmatch, name.split(".") if key == "field" else [name])):
            raise entry.error(f"{name!r} is not a C identifier", key)
    return names


def _entry_tags(entry: Table, kind: str) -> list[Tag]:
    only_for_secrets = ["domain", "blanket"] if kind == "secret" else []
    entry.allow_only(["function", "struct", *_SCOPES, *only_for_secrets])
    roles = [role for role in _SCOPES if _names(entry, role)]
    if len(roles) != 1:
        raise entry.error("a tag needs exactly one of 'variable', 'parameter' and 'field'")
    [role] = roles
    for stray in set(_SCOPES.values()) - {_SCOPES[role]} & entry.entries.keys():
        raise entry.error(f"'{stray}' does not go with '{role}'", stray)
    scopes = _names(entry, _SCOPES[role])
    if not scopes and (role != "variable" or "function" in entry.entries):
        raise entry.error(f"'{role}' needs a '{_SCOPES[role]}'")
    domains = _names(entry, "domain") or ["default"]
    return [
        Tag(kind, domain, role, scope, name, entry.path, entry.line, entry.flag("blanket"))
        for domain in domains
        for scope in scopes or [""]
        for name in _names(entry, role)
    ]


def tags_in(document: Table) -> list[Tag]:
    return [
        tag
        for key, kind in KINDS.items()
        for entry in document.tables(key)
        for tag in _entry_tags(entry, kind)
    ]


def read_tags(path: Path) -> list[Tag]:
    document = read_document(path)
    document.allow_only(["version", *KINDS])
    if tags := tags_in(document):
        return tags
    raise document.error("this file holds no tags")
