"""Limits on exposure, from tag files and recipes."""

from dataclasses import dataclass

from .documents import Table
from .names import file_names, identifiers

LIMITS = ("never_opens", "max_exposed")


@dataclass(frozen=True)
class NeverOpens:
    """An empty list stands for all: any function, in any file, and any domain."""

    place: str
    functions: tuple[str, ...]
    files: tuple[str, ...]
    domains: tuple[str, ...]
    # A gate may keep the domain of one that is further up the stack.
    may_inherit: bool


@dataclass(frozen=True)
class MostExposed:
    place: str
    percent: float


Limit = NeverOpens | MostExposed


def _never_opens(entry: Table) -> NeverOpens:
    entry.allow_only(["function", "file", "domain", "may_inherit"])
    functions, files = tuple(identifiers(entry, "function")), file_names(entry)
    if not functions and not files:
        raise entry.error("[[never_opens]] needs a 'function' or a 'file'")
    domains = tuple(name.strip() for name in entry.texts("domain"))
    place = f"{entry.path}:{entry.line}"
    return NeverOpens(place, functions, files, domains, entry.flag("may_inherit"))


def limits_in(document: Table) -> list[Limit]:
    limits: list[Limit] = [*map(_never_opens, document.tables("never_opens"))]
    if (percent := document.entries.get("max_exposed")) is None:
        return limits
    if not isinstance(percent, int | float) or isinstance(percent, bool) or not 0 <= percent <= 100:
        raise document.error(
            "'max_exposed' is a percentage, from 0 to 100, as in 25", "max_exposed"
        )
    return [*limits, MostExposed(document.place_of("max_exposed"), percent)]
