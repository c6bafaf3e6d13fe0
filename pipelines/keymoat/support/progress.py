"""One line that says how far a long piece of work is."""

import shutil
import sys
import time
from types import TracebackType
from typing import Self

from .terminal import printable

_SECONDS_BETWEEN_LINES = 30


class Progress:
    """On a terminal the line is rewritten in place. Elsewhere a new one comes now and then."""

    def __init__(self) -> None:
        self._start = self._last_shown = time.monotonic()
        self._is_terminal = sys.stderr.isatty()

    def __enter__(self) -> Self:
        return self

    def show(self, state: str) -> None:
        now = time.monotonic()
        line = printable(f"  {now - self._start:.0f} s, {state}")
        line = line[: shutil.get_terminal_size((100, 0)).columns - 1]
        if self._is_terminal:
            print(f"{line}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif now - self._last_shown >= _SECONDS_BETWEEN_LINES:
            self._last_shown = now
            print(line, file=sys.stderr, flush=True)

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._is_terminal:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
