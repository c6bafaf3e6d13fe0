"""Long steps: they show progress, keep a log, and are not repeated while their inputs stand."""

import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..support.errors import KeymoatError
from ..support.files import digest
from ..support.progress import Progress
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
        length = self._work / f"{digest(command)[:16]}.lines"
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
            status = _follow(process, log, start, length)
        if status not in expected:
            tail = log.read_bytes()[start:].decode(errors="replace").splitlines()
            cause = f"{self._name}: error: '{shown}' ended with status {status}; see {log}"
            raise KeymoatError("\n".join([*tail[-_LOG_LINES_SHOWN:], cause]))
        return status


def _follow(process: "subprocess.Popen[bytes]", log: Path, start: int, length: Path) -> int:
    """Shows the command's latest line, and its share of the lines that it printed last time."""
    known = length.read_text(encoding="utf-8") if length.exists() else ""
    expected, lines, latest = int(known) if known.isdecimal() else 0, 0, b""
    with log.open("rb") as output, Progress() as progress:
        output.seek(start)
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)
            new = output.read()
            lines, latest = lines + new.count(b"\n"), new.strip().rpartition(b"\n")[2] or latest
            if process.returncode == 0:
                length.write_text(str(lines), encoding="utf-8")
            if process.returncode is not None:
                return process.returncode
            share = f"about {min(99, 100 * lines // expected)}%" if expected else f"line {lines}"
            progress.show(f"{share}: {' '.join(latest.decode(errors='replace').split())}")
