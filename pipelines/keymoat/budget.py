"""The time and memory that an analysis may take. Past either it gives no result at all."""

import os
import resource
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .errors import KeymoatError, describe_end, fail
from .terminal import say

SECONDS = range(1, 1 << 20)
MEBIBYTES = range(32, 1 << 30)
_PATIENCE = 30
_MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
_ADVICE = """
  lower context_budget (docs/rules.md), use the modular analysis (docs/modular.md), or look for a
  rule of yours that never ends; or raise --{0} (for keymoat-cc, --keymoat-{0})"""


@dataclass(frozen=True)
class Budget:
    seconds: int = 3600
    mebibytes: int = _MEMORY * 3 // 4 >> 20

    def _limit_memory(self) -> None:
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        most = self.mebibytes << 20
        most = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def _wait(self, process: "subprocess.Popen[bytes]", deadline: float) -> bytes:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=min(_PATIENCE, deadline - time.monotonic()))[1]
        if time.monotonic() < deadline:
            say("keymoat: the analysis is taking long; docs/modular.md has a faster one")
        try:
            return process.communicate(timeout=deadline - time.monotonic())[1]
        except subprocess.TimeoutExpired:
            cause = f"the analysis was stopped after {self.seconds} s"
            raise fail(cause + _ADVICE.format("time-limit")) from None

    def run(self, commands: Sequence[Sequence[str | Path]], cwd: Path | None = None) -> None:
        deadline = time.monotonic() + self.seconds
        for command in commands:
            with subprocess.Popen(
                command,
                cwd=cwd,
                stderr=subprocess.PIPE,
                preexec_fn=self._limit_memory,  # noqa: PLW1509 (keymoat has no threads)
            ) as process:
                try:
                    message = self._wait(process, deadline).decode(errors="replace").rstrip()
                finally:
                    process.kill()
            status = process.returncode
            if status == -signal.SIGKILL or (status < 0 and "alloc" in message):
                cause = f"the analysis ran out of memory, of which it may have {self.mebibytes} MiB"
                raise fail(cause + _ADVICE.format("memory-limit"))
            if status:
                raise KeymoatError(message) if message else fail(describe_end("the engine", status))
