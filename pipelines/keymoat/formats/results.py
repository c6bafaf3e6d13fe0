"""A folder of results, as an analysis leaves it and as the commands for review read it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..support.errors import fail
from ..support.files import unchanging
from .documents import MOST_BYTES, read_text

# The version of everything in such a folder. It stands in `facts/format` and `summary.json`.
FORMAT = 1
SUMMARY = "summary.json"
REPORT = "report.html"
# In listings/: the errors and warnings, as they were printed.
MESSAGES = "messages.json"
# In relations/.
DRAFTED_MODELS = "models.dl"
# In bitcode/, beside each unit's: its ELF notes, and a function of each library that those name.
NOTES = ".notes"
NEEDED = ".needed"
# The first shows that keymoat made the folder.
FOLDERS = ("facts", "derived", "relations", "listings", "bitcode")


def made_by_keymoat(directory: Path) -> bool:
    return (directory / "facts" / "format").is_file()


@dataclass(frozen=True)
class Results:
    directory: Path

    @property
    def derived(self) -> Path:
        return self.directory / "derived"

    @property
    def bitcode(self) -> list[Path]:
        """The rewritten units, in order."""
        return sorted((self.directory / "bitcode").glob("*.bc"), key=lambda path: int(path.stem))

    @cached_property
    def summary(self) -> dict[str, Any]:
        path = self.directory / SUMMARY
        try:
            return {**json.loads(read_text(path, MOST_BYTES))}
        except (ValueError, TypeError, RecursionError):
            raise fail("this is not a summary that keymoat wrote", path) from None

    def describe(self) -> str:
        return (
            "{secret_buffers} secret buffers; {gated_functions} of {functions} functions have "
            "gates, and {replicated_functions} are replicated\n"
            "{crypto_operations} of {memory_operations} memory operations touch protected memory, "
            "and {exposed_operations} can run with the key open\n"
            "extract {seconds[extract]:.2f} s, analyze {seconds[analyze]:.2f} s, "
            "instrument {seconds[instrument]:.2f} s\n"
        ).format(**self.summary) + f"relations are in {self.directory / 'relations'}"


@contextmanager
def complete_results(directory: Path) -> Iterator[Results]:
    """Waits for an analysis that is under way there. A program stands for its results."""
    if directory.is_file():
        directory = directory.with_name(directory.name + ".keymoat")
    with unchanging(directory):
        if not (directory / SUMMARY).is_file():
            cause = "this folder holds no results of keymoat"
            broken = "the analysis did not finish; run it again"
            raise fail(broken if made_by_keymoat(directory) else cause, directory)
        results = Results(directory)
        if (version := results.summary.get("format")) != FORMAT:
            cause = f"these results are in format {version!r}, and this keymoat reads {FORMAT}"
            raise fail(cause, directory / SUMMARY)
        yield results
