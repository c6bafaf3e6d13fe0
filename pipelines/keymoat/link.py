"""A link, run twice: to get the whole program's bitcode, and to swap in the rewritten one."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from . import analysis, jobs, layout
from .checks.scan import link_warnings
from .errors import fail, run_tool
from .files import digest, remove
from .request import request_from_flags
from .results import made_by_keymoat
from .terminal import say

_BITCODE_MAGIC = b"BC\xc0\xde"
_TAG_SYMBOL = b"__keymoat_tag"


@dataclass(frozen=True)
class Link:
    directory: Path
    command: list[str]

    @property
    def output(self) -> Path:
        return self.directory / jobs.output_of(self.command)

    @property
    def is_library(self) -> bool:
        return "-shared" in self.command or "--shared" in self.command

    @property
    def is_static(self) -> bool:
        return not self.is_library and "-dynamic-linker" not in self.command

    def unit(self, bitcode: Path) -> analysis.Unit:
        return analysis.Unit(self.output.name, self.is_library, bitcode)

    def _runtime(self) -> list[str]:
        # Lazy binding would save vector registers on whichever stack is in use.
        common = ["-z", "now", "--no-as-needed", "-Bdynamic"]
        if self.is_library:
            search = f"-rpath=$ORIGIN:{layout.RUNTIME_LIBRARY.parent}"
            # The runtime keeps the addresses of its secret globals, so it is never unloaded.
            return [*common, str(layout.RUNTIME_LIBRARY), search, "-z", "nodelete"]
        return [*common, str(layout.RUNTIME_OBJECT), "--export-dynamic-symbol=__keymoat_*"]

    def save_bitcode(self, path: Path) -> bool:
        """Writes the merged bitcode of all that the link needs, and says whether there is any."""
        if "-r" in self.command or "--relocatable" in self.command:
            raise fail("a partial link (-r) would hide its code from the analysis; use an archive")
        runtime = [] if self.is_static else self._runtime()
        stop_early = ["--lto-emit-llvm", "--lto-newpm-passes=verify", "-o", str(path)]
        # What the user has asked the linker to print, the second run prints.
        run_tool([*self.command, *runtime, *stop_early], self.directory, stdout=subprocess.DEVNULL)
        return path.exists() and path.read_bytes().startswith(_BITCODE_MAGIC)

    def finish(self, bitcode: Path | None, *, hardened: bool) -> None:
        """Makes the output, with `bitcode` in place of the link's own."""
        if hardened and self.is_static:
            raise fail("a hardened program cannot be linked with -static", self.output.name)
        command = [*self.command, *(self._runtime() if hardened else [])]
        command += [f"--load-pass-plugin={layout.SUBSTITUTE_PLUGIN}", "--lto-newpm-passes=keymoat"]
        environment = {**os.environ, "KEYMOAT_BITCODE": str(bitcode)}
        if warnings := run_tool([*command, "--lto-O2"], self.directory, environment):
            say(warnings)
        if hardened and self.output.is_file():
            for warning in link_warnings(self.output):
                say(warning)

    def finish_plain(self, bitcode: Path | None) -> None:
        untagged = bitcode and bitcode.with_suffix(".plain")
        if bitcode and untagged:
            run_tool([layout.INSTRUMENT, "--plain", bitcode, untagged])
        self.finish(untagged, hardened=False)


def harden(link: Link, flags: Sequence[str], temporary: Path) -> None:
    """What `keymoat-cc` does for a link."""
    # An older program must not pass for the result of a link that fails.
    if link.output.is_file():
        link.output.unlink()
    request = request_from_flags(flags)
    results = link.output.with_name(link.output.name + ".keymoat")
    bitcode = temporary / "linked.bc"
    has_bitcode = link.save_bitcode(bitcode)
    if request.tags and not has_bitcode:
        raise fail("the tags match nothing: keymoat-cc compiled no part of this link")
    if request.tags or (has_bitcode and _TAG_SYMBOL in bitcode.read_bytes()):
        with analysis.claimed(results):
            [rewritten] = analysis.analyze([link.unit(bitcode)], request, results).bitcode
            link.finish(rewritten, hardened=True)
    else:
        link.finish_plain(bitcode if has_bitcode else None)
        if made_by_keymoat(results):
            remove(results)
        say(f"keymoat: {link.output.name} has no tags, so it is an ordinary binary")


def _record_path(records: Path, output: Path) -> Path:
    return records / digest(str(output.resolve()))[:16]


def record(link: Link, records: Path) -> None:
    """Makes a plain output, and keeps what it takes to harden it later."""
    stem = _record_path(records, link.output)
    bitcode = stem.with_suffix(".bc")
    link.finish_plain(bitcode if link.save_bitcode(bitcode) else None)
    entry = {"directory": str(link.directory), "command": link.command}
    stem.with_suffix(".json").write_text(json.dumps(entry), encoding="utf-8")


def recorded(records: Path, output: Path) -> tuple[Link, Path] | None:
    """The link that made `output`, and its bitcode."""
    stem = _record_path(records, output)
    if not stem.with_suffix(".json").exists():
        return None
    entry = json.loads(stem.with_suffix(".json").read_text(encoding="utf-8"))
    return Link(Path(entry["directory"]), entry["command"]), stem.with_suffix(".bc")
