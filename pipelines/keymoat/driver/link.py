"""A link, run twice: to get the whole program's bitcode, and to swap in the rewritten one."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..analysis import stages
from ..analysis.request import request_from_flags
from ..checks.scan import link_warnings
from ..formats.results import made_by_keymoat
from ..formats.summaries import stamp
from ..review import exposure
from ..support import layout
from ..support.errors import KeymoatError, fail, run_tool
from ..support.files import digest, remove, scratch
from ..support.terminal import say
from . import jobs, notes
from .binding import Bindings

_BITCODE_MAGIC = b"BC\xc0\xde"
_INPUTS = ".inputs"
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

    @cached_property
    def _bindings(self) -> Bindings:
        return Bindings(self.command, self.directory)

    def unit(self, bitcode: Path) -> stages.Unit:
        """`bitcode` is where `save_bitcode` has written it."""
        name, bindings = self.output.name, self._bindings
        libraries = list(notes.shared_libraries(bitcode.with_suffix(_INPUTS), self.directory))
        return stages.Unit(
            name, self.is_library, bitcode, bindings.has_script, bindings.soname or name, libraries
        )

    def _runtime(self, program_part: Path) -> list[str]:
        # Lazy binding would save vector registers on whichever stack is in use.
        common = ["-z", "now", "--no-as-needed", "-Bdynamic"]
        if self.is_library:
            search = f"-rpath=$ORIGIN:{layout.RUNTIME_LIBRARY.parent}"
            # The runtime keeps the addresses of its secret globals, so it is never unloaded.
            return [*common, str(layout.RUNTIME_LIBRARY), search, "-z", "nodelete"]
        return [*common, str(program_part), "--export-dynamic-symbol=__keymoat_*"]

    def _run(self, more: Sequence[str], stdout: int | None = None, **variables: str) -> str:
        try:
            command = [*self.command, *more]
            return run_tool(command, self.directory, os.environ | variables, stdout=stdout)
        except KeymoatError as error:
            if f"undefined symbol: {_TAG_SYMBOL.decode()}" not in str(error):
                raise
            advice = "a file with tags has become native code; link it as keymoat-cc wrote it"
            raise KeymoatError(f"{error}\n{fail(advice, self.output.name)}") from None

    def save_bitcode(self, path: Path) -> bool:
        """Writes the merged bitcode of all that the link needs, and says whether there is any."""
        if "-r" in self.command or "--relocatable" in self.command:
            raise fail("a partial link (-r) would hide its code from the analysis; use an archive")
        runtime = [] if self.is_static else self._runtime(layout.RUNTIME_OBJECT)
        stop_early = ["--lto-emit-llvm", "--lto-newpm-passes=verify", "-o", str(path)]
        # What the user has asked the linker to print, the second run prints.
        with path.with_suffix(_INPUTS).open("wb") as inputs:
            self._run([*runtime, *stop_early, "--trace"], stdout=inputs.fileno())
        has_bitcode = path.exists() and path.read_bytes().startswith(_BITCODE_MAGIC)
        if has_bitcode:
            self._bindings.apply(path)
        return has_bitcode

    def finish(self, bitcode: Path | None, *, hardened: bool) -> None:
        """Makes the output, with `bitcode` in place of the link's own."""
        if hardened and self.is_static:
            raise fail("a hardened program cannot be linked with -static", self.output.name)
        with scratch() as temporary:
            more = [f"--load-pass-plugin={layout.SUBSTITUTE_PLUGIN}", "--lto-newpm-passes=keymoat"]
            if hardened and bitcode:
                self._bindings.refuse_what_cannot_be_hardened(self.output.name)
                more += self._runtime(self._bindings.runtime_object(temporary))
                more += notes.as_objects(bitcode, temporary)
            if warnings := self._run([*more, "--lto-O2"], KEYMOAT_BITCODE=str(bitcode)):
                say(warnings)
        if hardened and self.output.is_file():
            if self.is_library:
                stamp(self.output)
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
        raise fail("the tags match nothing: keymoat-cc compiled no C for this link")
    if request.tags or (has_bitcode and _TAG_SYMBOL in bitcode.read_bytes()):
        with stages.claimed(results):
            found = stages.analyze([link.unit(bitcode)], request, results)
            link.finish(found.bitcode[0], hardened=True)
            say("\n".join(exposure.verdict(found, link.output.name)))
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
