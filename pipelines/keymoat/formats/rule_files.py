"""Rules files: the stock ones, those of libraries, and what is wrong with the hints in them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..support import layout
from ..support.errors import fail
from .documents import read_typed_text
from .relations import read_derived, unescape

MOST_BYTES = 16 << 20
_LIBRARIES = layout.RULES / "libraries"


def always_loaded() -> list[Path]:
    return sorted(path for path in layout.RULES.rglob("*.dl") if _LIBRARIES not in path.parents)


def libraries() -> dict[str, list[Path]]:
    """Each is a file or a folder."""
    return {
        path.stem: sorted(path.glob("*.dl")) if path.is_dir() else [path]
        for path in sorted(_LIBRARIES.iterdir())
    }


def of_library(name: str) -> list[Path]:
    known = libraries()
    if name not in known:
        raise fail(f"there are no rules for a library {name!r}, only for {', '.join(known)}")
    return known[name]


def is_for_assembly(path: Path) -> bool:
    return _LIBRARIES in path.parents and path.name.startswith("assembly_")


def _find(hint: str, name: str, files: Sequence[Path]) -> tuple[Path, int] | None:
    fact = re.compile(rf'(?<!\w){hint}\s*\([^.]*?"{re.escape(name)}"')
    for path in files:
        text = re.sub("//.*", "", read_typed_text(path, MOST_BYTES))
        if found := fact.search(text):
            return path, text.count("\n", 0, found.start()) + 1
    return None


def stale_hints(derived: Path, files: Sequence[Path], *, has_library: bool) -> Iterator[str]:
    """A program takes only a part of a library's archive, so it may lack what those hints name."""
    for hint, name, cause, may_leak in sorted(read_derived(derived, "stale_hint")):
        found = _find(hint, unescape(name), files)
        if has_library or may_leak == "1" or not found or _LIBRARIES not in found[0].parents:
            place = f"{found[0]}:{found[1]}" if found else "keymoat"
            yield f"{place}: error: {hint}: {cause}\n  correct the hint, or remove it"


def declared_in(text: str) -> set[str]:
    """Relations, types, and the branches of types, each of those with a `$`."""
    branches = re.findall(r"[=|]\s*([A-Za-z]\w*)\s*\{", text)
    names = re.findall(r"^\s*\.(?:decl|type)\s+(\w+)", text, re.MULTILINE)
    return {*names, *(f"${each}" for each in branches)}


def _uses_of(name: str) -> str:
    """A branch has a `$` where it is used, and a `{` where it is declared."""
    if branch := name.partition("$")[2]:
        return rf"(?<=\$){branch}|(?<!\w){branch}(?=\s*\{{)"
    return rf"(?<![\w$]){name}"


def kept_apart(files: Sequence[Path], taken: set[str], folder: Path) -> dict[Path, Path]:
    """A file to load for each. A name that the analysis also uses inside is changed in a copy."""
    texts = {path: read_typed_text(path, MOST_BYTES) for path in files}
    clashes = taken & {name for text in texts.values() for name in declared_in(text)}
    if not clashes:
        return {path: path for path in files}
    word = re.compile(rf'"[^"\n]*"|({"|".join(map(_uses_of, clashes))})(?!\w)')
    copies = {path: folder / f"rules {number}.dl" for number, path in enumerate(files)}
    for path, copy in copies.items():
        renamed = word.sub(lambda found: f"own_{found[1]}" if found[1] else found[0], texts[path])
        copy.write_text(renamed, encoding="utf-8")
    return copies
