"""The time and memory that an analysis may take. Past either it gives no result at all.

The time is the processor's, so that a busy machine cannot fail a build.
"""

import os
import resource
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..support.errors import KeymoatError, describe_end, fail
from ..support.terminal import say

SECONDS = range(1, 1 << 20)
MEBIBYTES = range(32, 1 << 30)
_PATIENCE = 30
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_ADVICE = """
  let keymoat choose the analysis, lower context_budget (docs/rules.md), or look for a rule of
  yours that never ends; or raise --{0} (for keymoat-cc, --keymoat-{0})"""


_TOO_MANY_STEPS = 3


class TooManyStepsError(Exception):
    """The embedded engine has given up, as it was told to."""


def _lower(limit: int, soft: int, hard: int) -> None:
    ceiling = resource.getrlimit(limit)[1]
    if ceiling != resource.RLIM_INFINITY:
        soft, hard = min(soft, ceiling), min(hard, ceiling)
    resource.setrlimit(limit, (soft, hard))


def _seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _message_of(process: "subprocess.Popen[bytes]") -> bytes:
    with suppress(subprocess.TimeoutExpired):
        return process.communicate(timeout=_PATIENCE)[1]
    say("keymoat: the analysis is taking long")
    return process.communicate()[1]


@dataclass(frozen=True)
class Budget:
    seconds: int = 3600
    mebibytes: int = _MEMORY * 3 // 4 >> 20

    def _apply(self, spent: float) -> None:
        left = max(1, self.seconds - int(spent))
        # SIGXCPU comes first, since SIGKILL is taken for a lack of memory.
        _lower(resource.RLIMIT_CPU, left, left + 1)
        signal.signal(signal.SIGXCPU, signal.SIG_DFL)
        _lower(resource.RLIMIT_DATA, self.mebibytes << 20, self.mebibytes << 20)
        _lower(resource.RLIMIT_CORE, 0, 0)

    def run(
        self,
        commands: Sequence[Sequence[str | Path]],
        cwd: Path | None = None,
        most_steps: int | None = None,
    ) -> None:
        start = _seconds_of_children()
        for command in commands:
            apply = partial(self._apply, _seconds_of_children() - start)
            with subprocess.Popen(
                command,
                cwd=cwd,
                env=os.environ | {"KEYMOAT_MOST_STEPS": str(most_steps or "")},
                stderr=subprocess.PIPE,
                preexec_fn=apply,  # noqa: PLW1509 (no other thread is running)
            ) as process:
                try:
                    message = _message_of(process).decode(errors="replace").rstrip()
                finally:
                    process.kill()
            status = process.returncode
            if most_steps and status == _TOO_MANY_STEPS:
                raise TooManyStepsError
            if status == -signal.SIGXCPU:
                cause = f"the analysis was stopped after {self.seconds} s of processor time"
                raise fail(cause + _ADVICE.format("time-limit"))
            if status == -signal.SIGKILL or (status < 0 and "alloc" in message):
                cause = f"the analysis ran out of memory, of which it may have {self.mebibytes} MiB"
                raise fail(cause + _ADVICE.format("memory-limit"))
            if status:
                raise KeymoatError(message) if message else fail(describe_end("the engine", status))
