"""The linker's flags that change what a name means, for the analysis and for the runtime."""

import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..formats.documents import MOST_BYTES, read_text
from ..support import layout
from ..support.errors import fail, run_tool

# The code generator calls these by itself, where the analysis has seen no call.
_GENERATED_CALLS = {"memcpy", "memmove", "memset"}
_CET_MARKS = {"shstk", "force-ibt"}
_MOST_NESTED_FILES = 8


def _expanded(words: Sequence[str], directory: Path, depth: int = 0) -> Iterator[str]:
    for word in words:
        path = directory / word[1:]
        if not word.startswith("@") or depth == _MOST_NESTED_FILES or not path.is_file():
            yield word
            continue
        try:
            inner = shlex.split(read_text(path, 64 * MOST_BYTES))
        except ValueError as error:
            raise fail(f"cannot read this response file: {error}", path) from None
        yield from _expanded(inner, directory, depth + 1)


class Bindings:
    def __init__(self, command: Sequence[str], directory: Path) -> None:
        self._words = list(_expanded(command, directory))

    def _values(self, flag: str) -> list[str]:
        """Those of a flag that has one dash or two, and its value after `=` or in the next word."""
        pairs = zip(self._words, [*self._words[1:], ""], strict=True)
        found = ((re.fullmatch(rf"--?{flag}(?:=(.*))?", word), after) for word, after in pairs)
        return [after if match[1] is None else match[1] for match, after in found if match]

    @property
    def has_script(self) -> bool:
        attached = (re.fullmatch(r"-T(?!(text|data|bss)\b).+", word) for word in self._words)
        return bool(self._values("T") or self._values("script") or any(attached))

    @property
    def soname(self) -> str | None:
        return next(reversed(self._values("h") + self._values("soname")), None)

    def apply(self, bitcode: Path) -> None:
        """Makes each reference in the link's merged bitcode say where it will lead."""
        rules = (layout.RULES / "libc" / "allocation.dl").read_text(encoding="utf-8")
        aliases = (each.replace(" ", "") for each in self._values("defsym"))
        names = {
            "wrap": self._values("wrap"),
            "define": [each for each in aliases if re.fullmatch(r"\w+=(?!\d)\w+", each)],
            "replace": re.findall(r'replaceable\("(\w+)"\)', rules),
        }
        pairs = (word for kind, group in names.items() for name in group for word in (kind, name))
        run_tool([layout.BIND, bitcode, *pairs])

    def refuse_what_cannot_be_hardened(self, output: str) -> None:
        if wrapped := sorted(_GENERATED_CALLS.intersection(self._values("wrap"))):
            cause = f"the compiler calls '{wrapped[0]}' by itself, and a wrapper would get secrets"
            raise fail(f"{cause}; link without --wrap={wrapped[0]}", output)
        keywords = [*self._values("z"), *(word[2:] for word in self._words if word[:2] == "-z")]
        if marks := sorted(_CET_MARKS.intersection(keywords)):
            raise fail(f"the runtime does not support CET; link without -z {marks[0]}", output)

    def runtime_object(self, folder: Path) -> Path:
        """The runtime, with its own calls kept from the program's wrappers."""
        wrapped = set(self._values("wrap"))
        if not wrapped:
            return layout.RUNTIME_OBJECT
        command = [layout.NM, "--extern-only", "--format=sysv", str(layout.RUNTIME_OBJECT)]
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        edits = []
        for row in table.splitlines():
            name, *columns = (each.strip() for each in row.split("|"))
            if name not in wrapped or not columns:
                continue
            edits.append(f"--redefine-sym={name}=__real_{name}")
            if columns[0]:  # It stands in for libc's, and must go on doing so.
                edits.append(f"--add-symbol={name}={columns[-1]}:0x{columns[0]},weak,function")
        run_tool([layout.OBJCOPY, *edits, layout.RUNTIME_OBJECT, folder / "runtime.o"])
        return folder / "runtime.o"
