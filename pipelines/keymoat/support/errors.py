"""The one kind of failure that users see, and how other programs' failures become it."""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from .installation import LLVM
from .terminal import say

# Exit statuses. click gives 2 for a command line that it cannot read.
FAILED = 1
FOUND = 3
_SIGNALLED = 128


class KeymoatError(Exception):
    """A message that names the place and the cause."""


def fail(cause: str, place: object = "keymoat") -> KeymoatError:
    return KeymoatError(f"{place}: error: {cause}")


def describe_end(program: str | Path, status: int) -> str:
    if status >= 0:
        return f"{Path(program).name} ended with status {status}"
    return f"{Path(program).name} was stopped: {signal.strsignal(-status)}"


def run_tool(
    command: Sequence[str | Path],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    *,
    stdout: int | None = None,
) -> str:
    """Runs a program that explains its own failures, and returns its warnings."""
    done = subprocess.run(
        command, cwd=cwd, env=env, stdout=stdout, stderr=subprocess.PIPE, check=False
    )
    message = done.stderr.decode(errors="backslashreplace").rstrip()
    if done.returncode == 0:
        return message
    raise KeymoatError(message) if message else fail(describe_end(command[0], done.returncode))


def _unwind(number: int, _frame: object) -> NoReturn:
    raise SystemExit(_SIGNALLED + number)


def _explain(error: OSError) -> KeymoatError:
    name = str(error.filename or "keymoat")
    if isinstance(error, FileNotFoundError) and name.endswith(f"-{LLVM}"):
        return fail("this is not on PATH; `keymoat doctor` says what to install", name)
    return fail(error.strerror or str(error), name)


def exit_status(action: Callable[[], int | None], on_failure: Callable[[str], None] = say) -> int:
    """Runs a command's action, and reports any failure without a traceback."""
    for number in signal.SIGTERM, signal.SIGHUP:  # So that drafts are removed.
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, _unwind)
    try:
        return action() or 0
    except KeymoatError as error:
        on_failure(str(error))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SIGNALLED + signal.SIGPIPE
    except OSError as error:
        on_failure(str(_explain(error)))
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT
    return FAILED
