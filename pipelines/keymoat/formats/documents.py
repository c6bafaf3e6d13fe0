"""The files that users write. Tag files, recipes and allow-lists are TOML."""

import re
import tomllib
from collections.abc import Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from ..support.errors import KeymoatError, fail

FORMAT = 1
MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class Table:
    """A TOML table that knows where it stands, so that its complaints name the place."""

    entries: dict[str, object]
    path: Path
    lines: list[str]
    line: int = 1
    # The pattern for what its tables' headings start with.
    heading: str = ""
    overlay: "Table | None" = None

    def overlaid(self, other: "Table") -> "Table":
        """With the entries of `other`, which keep their places, instead of its own."""
        return replace(self, entries=self.entries | other.entries, overlay=other)

    def _lines_of(self, pattern: str) -> list[int]:
        numbered = enumerate(self.lines, 1)
        return [at for at, text in numbered if at >= self.line and re.match(pattern, text)]

    def place_of(self, key: str | None = None) -> str:
        if self.overlay and key in self.overlay.entries:
            return self.overlay.place_of(key)
        found = self._lines_of(rf"""[\s\["']*{re.escape(key)}\b""") if key else []
        return f"{self.path}:{found[0] if found else self.line}"

    def error(self, cause: str, key: str | None = None) -> KeymoatError:
        return fail(cause, self.place_of(key))

    def allow_only(self, known: Collection[str]) -> None:
        for key in self.entries:
            if key not in known:
                close = get_close_matches(key.lower(), list(known), n=1)
                hint = f"did you mean '{close[0]}'?" if close else f"expected {', '.join(known)}"
                raise self.error(f"unknown key {key!r}; {hint}", key)

    def texts(self, key: str) -> list[str]:
        """A string or a list of them; empty if the key is absent."""
        value = self.entries.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) and each.strip() for each in values):
            raise self.error(f"'{key}' must be a string, or a list of them, and not empty", key)
        return list(map(str, values))

    def text(self, key: str, default: str | None = None) -> str:
        value = self.entries.get(key, default)
        if not isinstance(value, str):
            raise self.error(
                f"'{key}' {'is missing' if value is None else 'must be a string'}", key
            )
        return value

    def flag(self, key: str) -> bool:
        value = self.entries.get(key, False)
        if not isinstance(value, bool):
            raise self.error(f"'{key}' must be true or false", key)
        return value

    def table(self, key: str) -> "Table":
        value = self.entries.get(key)
        if not isinstance(value, dict):
            raise self.error(f"there must be a [{key}] table", key)
        line = [*self._lines_of(rf"\s*\[+\s*{key}\b"), 1][0]
        return Table(value, self.path, self.lines, line, rf"{key}\s*\.\s*")

    def tables(self, key: str) -> list["Table"]:
        if self.overlay and key in self.overlay.entries:
            return self.overlay.tables(key)
        values = self.entries.get(key, [])
        if not isinstance(values, list) or not all(isinstance(each, dict) for each in values):
            raise self.error(f"write each entry under [[{key}]], with double brackets", key)
        starts = self._lines_of(rf"\s*\[\[\s*{self.heading}{key}\b") + [1] * len(values)
        return [Table(each, self.path, self.lines, starts[at]) for at, each in enumerate(values)]


def read_text(path: Path, most_bytes: int) -> str:
    with path.open("rb") as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise fail(f"this file is larger than {most_bytes >> 20} MiB", path)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise fail("this is not UTF-8 text; save it as UTF-8", f"{path}:{line}") from None


def read_typed_text(path: Path, most_bytes: int) -> str:
    """Where a line ends in a bare carriage return, its comment would swallow the next ones."""
    text = read_text(path, most_bytes)
    if found := re.search(r"\r(?!\n)", text):
        line = text.count("\n", 0, found.start()) + 1
        raise fail("this line ends in a bare CR; save the file with LF or CRLF", f"{path}:{line}")
    return text


def read_document(path: Path) -> Table:
    text = read_typed_text(path, MOST_BYTES)
    try:
        document = Table(tomllib.loads(text), path, text.split("\n"))
    except RecursionError:
        raise fail("its lists or tables are nested too deeply", path) from None
    except ValueError as error:
        where = re.search(r"at line (\d+)", str(error))
        line = int(where[1]) if where else len(text.splitlines())
        raise fail(f"not valid TOML: {error}", f"{path}:{line}") from None
    if (version := document.entries.get("version", FORMAT)) not in (FORMAT, str(FORMAT)):
        cause = f"this file is in format {version!r}, and this keymoat reads format {FORMAT}"
        raise document.error(cause, "version")
    return document
