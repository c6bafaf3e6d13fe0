"""The one kind of failure that users see, and how other programs' failures become it."""

import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path


class KeymoatError(Exception):
    """A message that names the place and the cause."""


def fail(cause: str, place: object = "keymoat") -> KeymoatError:
    return KeymoatError(f"{place}: error: {cause}")


def count_of(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run_tool(
    command: Sequence[str | Path],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Runs a program that explains its own failures, and returns its warnings."""
    done = subprocess.run(command, cwd=cwd, env=env, stderr=subprocess.PIPE, check=False)
    message = done.stderr.decode(errors="backslashreplace").rstrip()
    if done.returncode == 0:
        return message
    ending = f"{Path(command[0]).name} ended with status {done.returncode}"
    raise KeymoatError(message) if message else fail(ending)


def exit_status(action: Callable[[], int | None]) -> int:
    """Runs a command's action, and reports any failure without a traceback."""
    try:
        return action() or 0
    except KeymoatError as error:
        say(str(error))
    except OSError as error:
        say(str(fail(error.strerror or str(error), error.filename or "keymoat")))
    except KeyboardInterrupt:
        return 130
    return 1
