"""Places where bytes may depend on the key, because somebody has looked at them and said why."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..formats.documents import Table, read_document
from .places import REGIONS, Place

REASONS = ("length", "verdict", "encoding", "caller_memory")


@dataclass(frozen=True)
class Allowance:
    region: str
    name: str
    most_bytes: int
    reason: str
    source: str

    def names(self, name: str) -> bool:
        return bool(re.fullmatch(".*".join(map(re.escape, self.name.split("*"))), name))

    def covers(self, region: str, size: int, *, is_copy: bool) -> bool:
        """A copy of a secret is never a length, a verdict or an output."""
        has_reason = not is_copy or self.reason == "caller_memory"
        return region == self.region and size <= self.most_bytes and has_reason


def _one_of(entry: Table, key: str, choices: tuple[str, ...]) -> str:
    if (value := entry.text(key).strip().lower()) not in choices:
        raise entry.error(f"'{key}' must be one of {', '.join(choices)}", key)
    return value


def _allowance(entry: Table) -> Allowance:
    entry.allow_only(["region", "name", "bytes", "reason", "note"])
    size = entry.entries.get("bytes")
    if not isinstance(size, int) or isinstance(size, bool) or size < 1:
        raise entry.error(
            "'bytes' must be the most that may depend on the key there, as in 4", "bytes"
        )
    region, reason = _one_of(entry, "region", REGIONS), _one_of(entry, "reason", REASONS)
    if (name := entry.text("name", "*").strip()).count("*") > 4:
        raise entry.error("a name has at most four '*'", "name")
    return Allowance(region, name, size, reason, f"{entry.path}:{entry.line}")


def read_allow_list(path: Path) -> list[Allowance]:
    document = read_document(path)
    document.allow_only(["version", "allow"])
    return [_allowance(entry) for entry in document.tables("allow")]


def draft(places: Iterable[tuple[Place, int]]) -> str:
    """Entries that are refused until each has been given a reason."""
    entries = (
        f'\n[[allow]]\nregion = "{place.region}"\nname = {json.dumps(place.name)}\nbytes = {size}\n'
        f'reason = ""  # {", ".join(REASONS)}; if it is none of these, it is a leak\n'
        for place, size in places
    )
    return "version = 1\n" + "".join(entries)
