"""What a user asks of one analysis, besides the pragmas in the source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .errors import fail
from .relations import write_facts
from .tags import Tag, read_tags

ENGINES = ("embedded", "souffle")


@dataclass
class Request:
    tags: list[Tag] = field(default_factory=list)
    rules: list[Path] = field(default_factory=list)
    engine: str = ENGINES[0]
    allow_unmodelled: bool = False

    def write_facts(self, directory: Path) -> None:
        numbered = [(-number, tag) for number, tag in enumerate(self.tags, 1)]
        tags = [(at, t.kind, t.domain, t.text, str(t.path), t.line) for at, t in numbered]
        write_facts(directory, "side_tag", tags)
        subjects = [(at, tag.role, tag.scope, tag.name) for at, tag in numbered]
        write_facts(directory, "side_tag_subject", subjects)
        write_facts(directory, "option", [("allow_unmodelled",)] if self.allow_unmodelled else [])


def request_from_flags(flags: Sequence[str]) -> Request:
    """Reads the --keymoat-* flags of `keymoat-cc`. Builds often pass a flag twice."""
    request = Request()
    for flag in dict.fromkeys(flags):
        match flag.removeprefix("--keymoat-").partition("="):
            case "tags", "=", path if path:
                request.tags += read_tags(Path(path))
            case "rules", "=", path if path:
                request.rules.append(Path(path))
            case "engine", "=", engine if engine in ENGINES:
                request.engine = engine
            case "allow-unmodelled", "", "":
                request.allow_unmodelled = True
            case _:
                known = "tags=FILE, rules=FILE, engine=embedded|souffle or allow-unmodelled"
                raise fail(f"unknown flag {flag!r}; after --keymoat- comes {known}")
    return request
