"""Long steps: they show progress, keep a log, and are not repeated while their inputs stand."""

import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..support.errors import KeymoatError
from ..support.terminal import say

_LOG_LINES_SHOWN = 40


class Steps:
    def __init__(self, name: str, work: Path) -> None:
        self._name = name
        self._work = work

    def run(self, step: str, key: str, outputs: Sequence[Path], action: Callable[[], None]) -> None:
        """Runs `action`, unless it last succeeded with the same `key` and its outputs are there."""
        stamp = self._work / f"{step}.done"
        if all(map(Path.exists, [stamp, *outputs])) and stamp.read_text(encoding="utf-8") == key:
            say(f"{self._name}: {step} is up to date")
            return
        stamp.unlink(missing_ok=True)
        say(f"{self._name}: {step}")
        action()
        stamp.write_text(key, encoding="utf-8")

    def status(self, command: str, cwd: Path, env: Mapping[str, str], expected: set[int]) -> int:
        """Runs a shell command, which fails unless it ends with an expected status."""
        log, shown = self._work / "log", " ".join(command.split())[:70]
        say(f"  $ {shown}")
        with log.open("ab") as output:
            start = output.tell()
            process = subprocess.Popen(
                ["sh", "-ec", command],
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
            )
            status = _wait(process)
        if status not in expected:
            tail = log.read_bytes()[start:].decode(errors="replace").splitlines()
            cause = f"{self._name}: error: '{shown}' ended with status {status}; see {log}"
            raise KeymoatError("\n".join([*tail[-_LOG_LINES_SHOWN:], cause]))
        return status


def _wait(process: "subprocess.Popen[bytes]") -> int:
    """Counts the seconds: in place on a terminal, else now and then on a line of its own."""
    start = time.monotonic()
    interval, ending = (1, "\r") if sys.stderr.isatty() else (30, "\n")
    while True:
        try:
            return process.wait(interval)
        except subprocess.TimeoutExpired:
            print(f"  {time.monotonic() - start:.0f} s", end=ending, file=sys.stderr, flush=True)
