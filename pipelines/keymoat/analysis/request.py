"""What a user asks of one analysis, besides the pragmas in the source."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..formats.limits import Limit, MostExposed
from ..formats.names import is_file
from ..formats.relations import read_facts, unescape, write_facts
from ..formats.rule_files import is_for_assembly, of_library
from ..formats.tags import Tag, read_tags
from ..support.errors import fail
from .budget import MEBIBYTES, SECONDS, Budget
from .engine import AUTOMATIC, CHOICES

ENGINES = ("embedded", "souffle")
DEFAULT_MODE = "keys"
# Each way of protecting, with what its build is called.
MODES = {DEFAULT_MODE: "hardened", "mask": "masked", "encrypt": "encrypted"}
_CHOICES = {"protect": tuple(MODES), "engine": ENGINES, "analysis": CHOICES}
FLAGS = {
    "protect=keys|mask|encrypt": "Choose how secrets are protected.",
    "tags=FILE": "Add a tag file.",
    "rules=FILE": "Add a rules file.",
    "library=NAME": "Add the rules for a library that keymoat knows.",
    "analysis=auto|whole|modular": "Choose how finely pointers are followed.",
    "engine=embedded|souffle": "Choose the Datalog engine.",
    "max-exposed=PERCENT": "Fail if more of the code can run with a key open.",
    "allow-unmodelled": "Only warn of a secret that reaches code with no model.",
    "allow-threads-without-keys": "Run threads on the mprotect fallback.",
    "seal": "Seal the secrets unless KEYMOAT_SEAL=0.",
    "audit": "Make an audit build, which protects nothing.",
    "grant=LIBRARY": "Let a binary-only library touch secrets.",
    "time-limit=SECONDS": "Stop an analysis that takes more processor time.",
    "memory-limit=MIB": "Stop an analysis that needs more.",
}


def _subjects(facts: Path) -> dict[str, set[str]]:
    """The name of every variable and field that the extractor found, with its scopes."""
    scopes = defaultdict(set)
    for row in read_facts(facts, "source_variable") + read_facts(facts, "struct_field"):
        scopes[row[1]].add(row[0])
    return scopes


def _files_of(tag: Tag, facts: Path) -> list[str]:
    """Their numbers, if the tag is limited to some."""
    known = read_facts(facts, "source_file") if tag.files else []
    for name in tag.files:
        if not any(is_file(unescape(path), [name]) for _, path in known):
            raise fail(f"the program has no source file {name!r}", f"{tag.path}:{tag.line}")
    return [number for number, path in known if is_file(unescape(path), tag.files)]


@dataclass
class Request:
    tags: list[Tag] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    rules: list[Path] = field(default_factory=list)
    engine: str = ENGINES[0]
    allow_unmodelled: bool = False
    allow_threads_without_keys: bool = False
    audit: bool = False
    seal: bool = False
    grants: list[str] = field(default_factory=list)
    analysis: str = AUTOMATIC
    protect: str = DEFAULT_MODE
    # It cannot change a result, so it is no reason to analyse again.
    budget: Budget = field(default=Budget(), repr=False)

    @property
    def flavour(self) -> str:
        """An audit build protects nothing, so it must not pass for a hardened one."""
        return "audit" if self.audit else MODES[self.protect]

    @property
    def codec(self) -> str | None:
        """An audit build has none: it finds the accesses that were missed by their faults."""
        return None if self.audit or self.protect == DEFAULT_MODE else self.protect

    def for_its_mode(self) -> "Request":
        """Only the default mode is built with assembly, so the others lack what names that."""
        if self.protect == DEFAULT_MODE:
            return self
        tags = [tag for tag in self.tags if not tag.needs_assembly]
        return replace(self, tags=tags, rules=[p for p in self.rules if not is_for_assembly(p)])

    def add_tag_file(self, path: Path) -> None:
        tags, limits = read_tags(path)
        self.tags += tags
        self.limits += limits

    def write_facts(self, directory: Path, *, has_linker_script: bool) -> None:
        """Adds to the extractor's facts."""
        if self.codec and self.grants:
            cause = f"{self.grants[0]} could not read the secrets of this {self.flavour} build"
            raise fail(f"{cause}; drop the grant, or protect with keys")
        if self.codec and self.seal:
            raise fail(f"this {self.flavour} build cannot be sealed; drop one of the two")
        numbered = [(-number, tag) for number, tag in enumerate(self.tags, 1)]
        carriers = {at: tag.domain for at, tag in numbered if tag.kind == "carrier"}
        write_facts(directory, "carrier_tag", carriers.items())
        tags = [
            (at, "public" if at in carriers else t.kind, t.domain, t.text, str(t.path), t.line)
            for at, t in numbered
        ]
        write_facts(directory, "side_tag", tags)
        write_facts(directory, "blanket_tag", [(at,) for at, tag in numbered if tag.is_blanket])
        known = _subjects(directory) if any(tag.is_pattern for tag in self.tags) else {}
        subjects = [(at, tag.role, *each) for at, tag in numbered for each in tag.subjects(known)]
        write_facts(directory, "side_tag_subject", subjects)
        files = [(at, file) for at, tag in numbered for file in _files_of(tag, directory)]
        write_facts(directory, "side_tag_file", files)
        options = {
            "allow_unmodelled": self.allow_unmodelled,
            "allow_threads_without_keys": self.allow_threads_without_keys,
            "audit": self.audit,
            "mask": self.codec == "mask",
            "encrypt": self.codec == "encrypt",
            "linker_script": has_linker_script,
        }
        write_facts(directory, "option", [(name,) for name, is_on in options.items() if is_on])
        write_facts(directory, "granted_library", [(name,) for name in self.grants])


def library_name(text: str) -> str:
    if not re.fullmatch(r"[\w.+-]+\.so(\.[\w.]+)?", text, re.ASCII):
        raise fail(f"a grant takes a library's file name, such as libvendor.so, not {text!r}")
    return text


def _number(flag: str, text: str, allowed: range) -> int:
    if not re.fullmatch("[0-9]{1,10}", text) or int(text) not in allowed:
        raise fail(f"{flag!r} needs a whole number from {allowed[0]} to {allowed[-1]}")
    return int(text)


def request_from_flags(flags: Sequence[str]) -> Request:
    """Reads the --keymoat-* flags of `keymoat-cc`. Builds often pass a flag twice."""
    request = Request()
    for flag in dict.fromkeys(flags):
        match flag.removeprefix("--keymoat-").partition("="):
            case "tags", "=", path if path:
                request.add_tag_file(Path(path))
            case "rules", "=", path if path:
                request.rules.append(Path(path))
            case "library", "=", name:
                request.rules += of_library(name)
            case setting, "=", choice if choice in _CHOICES.get(setting, ()):
                setattr(request, setting, choice)
            case (
                "allow-unmodelled" | "allow-threads-without-keys" | "audit" | "seal" as switch,
                "",
                "",
            ):
                setattr(request, switch.replace("-", "_"), True)
            case "grant", "=", library if library:
                request.grants.append(library_name(library))
            case "max-exposed", "=", number:
                percent = _number(flag, number.removesuffix("%"), range(101))
                request.limits.append(MostExposed(flag, percent))
            case "time-limit", "=", number:
                request.budget = replace(request.budget, seconds=_number(flag, number, SECONDS))
            case "memory-limit", "=", number:
                request.budget = replace(request.budget, mebibytes=_number(flag, number, MEBIBYTES))
            case _:
                raise fail(f"unknown flag {flag!r}; after --keymoat- comes {', '.join(FLAGS)}")
    return request
