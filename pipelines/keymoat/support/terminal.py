"""What goes to the user's terminal."""

import os
import re
import sys
from typing import TextIO

_RED, _GREEN, _YELLOW = 31, 32, 33
_COLOURS = {"error": _RED, "FAILED": _RED, "leak": _RED, "ok": _GREEN, "passed": _GREEN}
_COLOURS |= {"warning": _YELLOW}
_VERDICT = re.compile(rf"(?:^|(?<=: ))({'|'.join(_COLOURS)})(?=:)", re.MULTILINE)


def printable(text: str) -> str:
    """Text that can neither break its line nor steer a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def count_of(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def write(stream: TextIO, text: str) -> None:
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        text = _VERDICT.sub(lambda word: f"\x1b[1;{_COLOURS[word[0]]}m{word[0]}\x1b[0m", text)
    stream.flush()
    stream.buffer.write(text.encode(errors="surrogateescape") + b"\n")
    stream.buffer.flush()


def say(message: str) -> None:
    write(sys.stderr, message)
