"""A recipe: how to get, build, tag and check one target."""

from dataclasses import dataclass
from pathlib import Path

from ..analysis.engine import AUTOMATIC, CHOICES
from ..analysis.request import DEFAULT_MODE, MODES
from ..formats.documents import Table, read_document
from ..formats.limits import LIMITS, Limit, limits_in
from ..formats.rule_files import libraries
from ..formats.tags import KINDS, Tag, tags_in
from ..support import layout
from ..support.errors import fail

_SOURCE_KINDS = ("url", "debian", "crate")
_BUILD_KEYS = ("packages", "uses", "commands", "links", "install", "prefix", "check", "verify")
_ANALYSIS_KEYS = ("analysis", "libraries", "rules")
_OTHER_MODES = [mode for mode in MODES if mode != DEFAULT_MODE]


@dataclass(frozen=True)
class Mirror:
    """`kind` says whether `name` is a URL, a path in Debian's archive or a crate."""

    kind: str
    name: str


@dataclass(frozen=True)
class Source:
    """Where to look for a tarball, in order, and the checksum of each release that will do."""

    mirrors: list[Mirror]
    checksums: list[str]


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    source: Source
    packages: list[str]
    uses: list[str]
    build: list[str]
    links: list[str]
    install: list[str]
    prefix: str
    check: list[str]
    verify: list[str]
    analysis: str
    rules: list[Path]
    # Those of `uses`, which are for a link that takes such a library's archive.
    implied_rules: dict[str, list[Path]]
    tags: list[Tag]
    limits: list[Limit]
    protect: str


def stock_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(layout.RECIPES.glob("*.toml"))}


def is_path(target: str) -> bool:
    """Or else it is the name of a stock recipe."""
    return target.lower().endswith(".toml")


def _find(target: str) -> Path:
    if is_path(target):
        return Path(target)
    known = stock_recipes()
    if target not in known:
        raise fail(f"unknown target {target!r}; the targets are {', '.join(known)}")
    return known[target]


def _for_mode(document: Table, protect: str) -> tuple[Table, Table]:
    """The recipe and its [build], with what the table of that mode has in place of their own."""
    build = document.table("build")
    build.allow_only(_BUILD_KEYS)
    for mode in document.entries.keys() & _OTHER_MODES:
        document.table(mode).allow_only([*_BUILD_KEYS, *_ANALYSIS_KEYS, *KINDS, *LIMITS])
    if protect not in document.entries:
        return document, build
    own = document.table(protect)
    return document.overlaid(own), build.overlaid(own)


def read_recipe(target: str, protect: str = DEFAULT_MODE) -> Recipe:
    """`target` is the name of a stock recipe, or the path of a .toml file."""
    path = _find(target)
    whole = read_document(path)
    whole.allow_only(
        ["version", *_ANALYSIS_KEYS, "source", "build", *_OTHER_MODES, *KINDS, *LIMITS]
    )
    source = whole.table("source")
    source.allow_only([*_SOURCE_KINDS, "sha256"])
    document, build = _for_mode(whole, protect)
    kinds = [kind for kind in source.entries if kind in _SOURCE_KINDS]
    mirrors = [Mirror(kind, name) for kind in kinds for name in source.texts(kind)]
    if not mirrors:
        raise source.error("[source] needs at least one of 'url', 'debian' and 'crate'")
    has_several = isinstance(source.entries.get("sha256"), list)
    checksums = source.texts("sha256") if has_several else [source.text("sha256")]
    for key in "commands", "links", "install":
        if not build.texts(key):
            raise build.error(f"[build] needs '{key}'")
    analysis = document.text("analysis", AUTOMATIC)
    if analysis not in CHOICES:
        raise document.error(f"'analysis' is one of {', '.join(map(repr, CHOICES))}", "analysis")
    known = libraries()
    is_stated = "libraries" in document.entries
    named = document.texts("libraries") if is_stated else [*{path.stem} & known.keys()]
    implied = [] if is_stated else [name for name in build.texts("uses") if name in known]
    for name in set(named) - known.keys():
        cause = f"there are no rules for a library {name!r}, only for {', '.join(known)}"
        raise document.error(cause, "libraries")
    own_rules = [path.parent / name for name in document.texts("rules")]
    return Recipe(
        name=path.stem,
        path=path,
        source=Source(mirrors, checksums),
        packages=build.texts("packages"),
        uses=build.texts("uses"),
        build=build.texts("commands"),
        links=build.texts("links"),
        install=build.texts("install"),
        prefix=build.text("prefix", "/usr/local"),
        check=build.texts("check"),
        verify=build.texts("verify"),
        analysis=analysis,
        rules=[*(each for name in named for each in known[name]), *own_rules],
        implied_rules={name: known[name] for name in implied},
        tags=tags_in(document),
        limits=limits_in(document),
        protect=protect,
    )
