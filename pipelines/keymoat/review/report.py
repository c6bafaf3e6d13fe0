"""`keymoat report`: one page that holds all that a reviewer needs."""

import base64
import hashlib
import json
import re
from collections import defaultdict
from pathlib import Path
from string import Template

from .. import __version__
from ..formats.listings import read_listing
from ..formats.relations import audit_relations, declared, read_derived, read_facts, unescape
from ..formats.results import REPORT, Results
from ..support.files import write_whole
from .terms import RELEASES
from .trails import Stop, Trails

_NOT_SHOWN = ("origin_stops", "hint_costs")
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
        if column == "file":
            return self._files[text]
        return _visible(unescape(text)) if is_text else int(text)

    def _row(self, relation: str, fields: list[str]) -> _Row:
        pairs = zip(declared()[relation].columns, fields, strict=True)
        return {c.name: self._cell(c.name, text, is_text=c.is_text) for c, text in pairs}

    def _sorted(self, relation: str) -> list[list[str]]:
        return sorted(read_derived(self._results.derived, relation))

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
            chain = map(self._stop, self._trails.shortest(goals, domain))
            buffers.append(self._row("secret_buffers", fields) | {"chain": list(chain)})
        return buffers

    def gather(self) -> dict[str, object]:
        facts, listings = (self._results.directory / name for name in ("facts", "listings"))
        names = [*(relation.name for relation in audit_relations()), "diagnostic"]
        tables = {name: self._rows(name) for name in names if name not in _NOT_SHOWN}
        tables["secret_buffers"] = self._buffers()
        stops = set(self._trails.stops.values())
        tables["tags"] = [self._stop(s) for s in sorted(stops) if s.kind == "tag"]
        sources = ((file, read_listing(listings, file)) for file in self._files)
        return {
            "version": __version__,
            "units": [_visible(unescape(row[1])) for row in sorted(read_facts(facts, "unit"))],
            "options": sorted(row[0] for row in read_facts(facts, "option")),
            "summary": self._results.summary,
            "releases": RELEASES,
            "tables": tables,
            "files": [
                {"name": _visible(unescape(file)), "lines": lines and list(map(_visible, lines))}
                for file, lines in sources
            ],
        }


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def write_report(results: Results, path: Path | None) -> Path:
    """Users' text gets into the page only as JSON, and the script shows that only as text."""
    page, style, script = (
        (_PAGE / f"report.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    content = json.dumps(_Content(results).gather(), separators=(",", ":"))
    parts = {"style": style, "script": script, "content": content.replace("<", "\\u003c")}
    parts |= {"style_hash": _hash(style), "script_hash": _hash(script)}
    path = path or results.directory / REPORT
    write_whole(path, Template(page).substitute(parts))
    return path
