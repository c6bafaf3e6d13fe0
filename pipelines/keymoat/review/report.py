"""`keymoat report`: one page that holds all that a reviewer needs."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from pathlib import Path
from string import Template

from .. import __version__
from ..formats.documents import read_text
from ..formats.listings import read_listing
from ..formats.relations import audit_relations, declared, read_facts, read_if_derived, unescape
from ..formats.results import MESSAGES, REPORT, Results
from ..support.errors import fail
from ..support.files import write_whole
from .exposure import open_readers
from .paths import short_names, without_folders
from .terms import RELEASES
from .trails import Stop, Trails

_NOT_SHOWN = ("origin_stops", "hint_costs", "library_summary")
_SCRIPTS = ("content", "address", "tables", "lists", "source", "pages")
_MESSAGE = re.compile(r"(.*?)(?::(\d+))?: (error|warning): (.*)", re.DOTALL)
_PAGE = Path(__file__).with_name("page")
# Controls, and the marks that would make a line read otherwise than it compiles.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_Row = dict[str, object]


def _visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


class _Content:
    """The page's data. A row names its file by that one's position."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._files: dict[str, int] = defaultdict(lambda: len(self._files))
        self._trails = Trails(results.derived)

    def _cell(self, column: str, text: str, *, is_text: bool) -> object:
        if column.endswith("file"):
            return self._files[text]
        return _visible(unescape(text)) if is_text else int(text)

    def _row(self, relation: str, fields: list[str]) -> _Row:
        pairs = zip(declared()[relation].columns, fields, strict=True)
        return {c.name: self._cell(c.name, text, is_text=c.is_text) for c, text in pairs}

    def _sorted(self, relation: str) -> list[list[str]]:
        return sorted(read_if_derived(self._results.derived, relation))

    def _rows(self, relation: str) -> list[_Row]:
        return [self._row(relation, row) for row in self._sorted(relation)]

    def _stop(self, stop: Stop) -> _Row:
        fields = ["0", stop.file, str(stop.line), stop.function, stop.kind, stop.what]
        return self._row("trail_stop", fields)

    def _buffers(self) -> list[_Row]:
        buffers = []
        for fields in self._sorted("secret_buffers"):
            file, line, function, name, _, domain, _ = fields
            goals = self._trails.buffers[Stop(file, int(line), function, "buffer", name)]
            chain = map(
                self._stop, self._trails.shortest(goals, domain) or self._trails.shortest(goals)
            )
            buffers.append(self._row("secret_buffers", fields) | {"chain": list(chain)})
        return buffers

    def _printed(self) -> list[str]:
        path = self._results.directory / "listings" / MESSAGES
        try:
            found = [*map(str, json.loads(read_text(path, 1 << 30)))] if path.exists() else None
        except (ValueError, TypeError, RecursionError):
            raise fail("this file is damaged; analyse the program again", path) from None
        rows = self._sorted("diagnostic")
        found = found or [f"{file}:{line}: {kind}: {cause}" for kind, file, line, cause, *_ in rows]
        readers = open_readers(self._results.derived)
        return found + ([f"keymoat: warning: {readers}"] if readers else [])

    def _messages(self) -> list[_Row]:
        """Errors first. Their texts may still have paths."""
        found = (each.groups() for each in map(_MESSAGE.fullmatch, self._printed()) if each)
        return [
            {"file": self._files[file if line else ""], "line": int(line or 0)}
            | {"severity": severity, "text": text}
            for file, line, severity, text in sorted(found, key=lambda each: each[2])
        ]

    def _tags(self) -> list[_Row]:
        """A scope starts secrets as a tag does."""
        entries = self._rows("tag_entry")
        starts = {s for s in self._trails.stops.values() if s.kind == "tag"}
        return entries + [
            self._row("tag_entry", [s.file, str(s.line), "secret", "", s.what])
            for s in sorted(starts)
            if not entries or s.what.startswith(("scope ", "the summary of "))
        ]

    def gather(self) -> dict[str, object]:
        facts, listings = (self._results.directory / name for name in ("facts", "listings"))
        shown = [*(relation.name for relation in audit_relations()), "releasing_tag"]
        tables = {name: self._rows(name) for name in shown if name not in _NOT_SHOWN}
        tables |= {"secret_buffers": self._buffers(), "tags": self._tags()}
        tables["messages"] = self._messages()
        names = short_names(self._files, [row[1] for row in read_facts(facts, "source_origin")])
        for row in tables["messages"]:
            row["text"] = _visible(unescape(without_folders(str(row["text"]), names)))
        sources = ((names[file], read_listing(listings, file)) for file in self._files)
        return {
            "version": __version__,
            "units": [_visible(unescape(row[1])) for row in sorted(read_facts(facts, "unit"))],
            "options": sorted(row[0] for row in read_facts(facts, "option")),
            "summary": self._results.summary,
            "releases": RELEASES,
            "tables": tables,
            "files": [
                {"name": _visible(unescape(name)), "lines": lines and list(map(_visible, lines))}
                for name, lines in sources
            ],
        }


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def write_report(results: Results, path: Path | None) -> Path:
    """Users' text gets into the page only as JSON, and the script shows that only as text."""
    files = ["report.html", "report.css", *(f"{name}.js" for name in _SCRIPTS)]
    page, style, *scripts = ((_PAGE / name).read_text(encoding="utf-8") for name in files)
    script = "\n".join(scripts)
    content = json.dumps(_Content(results).gather(), separators=(",", ":"))
    parts = {"style": style, "script": script, "content": content.replace("<", "\\u003c")}
    parts |= {"style_hash": _hash(style), "script_hash": _hash(script)}
    path = path or results.directory / REPORT
    write_whole(path, Template(page).substitute(parts))
    return path
