"""Tags from side files: by function and variable, by parameter, or by struct field."""

import fnmatch
from dataclasses import dataclass
from pathlib import Path

from .documents import Table, read_document
from .limits import LIMITS, Limit, limits_in
from .names import file_names, identifiers

KINDS = {"cryptotag": "secret", "mxortag": "mxor", "publictag": "public", "carrier": "carrier"}

# Each kind of subject, and the key that says where to look for it.
_SCOPES = {"variable": "function", "parameter": "function", "field": "struct"}
_MORE_KEYS = {"secret": ["domain", "blanket"], "carrier": ["domain"]}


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
    needs_assembly: bool = False
    # If there are any, it holds only in these.
    files: tuple[str, ...] = ()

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
        where = f" in {' or '.join(self.files)}" if self.files else ""
        if not self.scope:
            return f"global variable '{self.name}'{where}"
        return f"{self.role} '{self.name}' of '{self.scope}'{where}"


def _entry_tags(entry: Table, kind: str) -> list[Tag]:
    entry.allow_only(
        ["assembly", "file", "function", "struct", *_SCOPES, *_MORE_KEYS.get(kind, [])]
    )
    roles = [role for role in _SCOPES if identifiers(entry, role)]
    if len(roles) != 1:
        raise entry.error("a tag needs exactly one of 'variable', 'parameter' and 'field'")
    [role] = roles
    for stray in set(_SCOPES.values()) - {_SCOPES[role]} & entry.entries.keys():
        raise entry.error(f"'{stray}' does not go with '{role}'", stray)
    scopes = identifiers(entry, _SCOPES[role])
    if not scopes and (role != "variable" or "function" in entry.entries):
        raise entry.error(f"'{role}' needs a '{_SCOPES[role]}'")
    if (files := file_names(entry)) and role == "field":
        raise entry.error(
            "'file' does not go with 'field': a struct is the same everywhere", "file"
        )
    domains = identifiers(entry, "domain") or ["default"]
    traits = entry.flag("blanket"), entry.flag("assembly"), files
    return [
        Tag(kind, domain, role, scope, name, entry.path, entry.line, *traits)
        for domain in domains
        for scope in scopes or [""]
        for name in identifiers(entry, role)
    ]


def tags_in(document: Table) -> list[Tag]:
    return [
        tag
        for key, kind in KINDS.items()
        for entry in document.tables(key)
        for tag in _entry_tags(entry, kind)
    ]


def read_tags(path: Path) -> tuple[list[Tag], list[Limit]]:
    document = read_document(path)
    document.allow_only(["version", *KINDS, *LIMITS])
    tags, limits = tags_in(document), limits_in(document)
    if not tags and not limits:
        raise document.error("this file holds no tags")
    return tags, limits
