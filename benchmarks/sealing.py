"""Usage: build/venv/bin/python benchmarks/sealing.py [WINDOW_KIB...]

Times nginx on the hardened OpenSSL, sealed in turns with unsealed, for each size of the window. It
writes out/bench/sealing.csv.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from keymoat.analysis.request import Request
from keymoat.support.errors import exit_status, fail
from keymoat.support.files import locked
from keymoat.targets.recipe import read_recipe
from keymoat.targets.target import Target
from reports import HAS_KEYS, OUT, show, write_table
from subjects import set_up
from support import tls

SECONDS = float(os.environ.get("BENCH_SECONDS", "12"))
WINDOWS = 32, 64, 128, 256, 512, 1024
LAUNCHES, WARM_UP, BURST, PAUSES = 4, 100, 100, 6
PAUSE_SECONDS = 0.12


class Site:
    def __init__(self, server: tls.Server) -> None:
        self._server = server
        self._context = tls.client(tls.VERSIONS[0])
        self._context.set_ecdh_curve("prime256v1")

    def fetch(self, count: int) -> float:
        """Seconds for each connection, as the client sees them."""
        start = time.perf_counter()
        for _ in range(count):
            tls.fetch_page(self._context, self._server.port).close()
        return (time.perf_counter() - start) / count

    def busy(self) -> float:
        """The server's CPU time for a connection, with that of threads which have ended."""
        self.fetch(BURST // 5)  # Each worker has been idle, and sealed its window.
        clocks = [~pid << 3 | 2 for pid in self._server.workers()]  # As clock_getcpuclockid does.
        before = sum(map(time.clock_gettime, clocks))
        self.fetch(BURST)
        return (sum(map(time.clock_gettime, clocks)) - before) / BURST

    def after_a_pause(self) -> float:
        time.sleep(PAUSE_SECONDS)
        return self.fetch(1)


def launch(prefix: Path, parent: Path, window: int) -> tuple[float, float, float]:
    """The unsealed time, the ratio when busy, and what the first connection takes more."""
    chance = random.Random(0)
    with ExitStack() as running:
        sites = []
        for seal in "01":
            setting = running.enter_context(set_up(parent, prefix, ""))
            variables = {"KEYMOAT_SEAL": seal, "KEYMOAT_SEAL_WINDOW_KIB": str(window)}
            serving = tls.serving("nginx", setting.copy, setting.folder, variables)
            sites.append(Site(running.enter_context(serving)))
            sites[-1].fetch(WARM_UP)
        rounds: list[dict[int, float]] = []
        deadline = time.monotonic() + SECONDS / LAUNCHES
        while not rounds or time.monotonic() < deadline:
            rounds.append({at: sites[at].busy() for at in chance.sample(range(2), 2)})
        firsts = [[each.after_a_pause() for each in sites] for _ in range(PAUSES)]
    return (
        statistics.median(each[0] for each in rounds),
        statistics.median(each[1] / each[0] for each in rounds),
        statistics.median(sealed - unsealed for unsealed, sealed in firsts),
    )


def measure(prefix: Path, parent: Path, window: int) -> dict[str, object]:
    times, ratios, delays = zip(
        *(launch(prefix, parent, window) for _ in range(LAUNCHES)), strict=True
    )
    return {
        "window_kib": window,
        "unsealed_microseconds": round(statistics.median(times) * 1e6),
        "ratio": round(statistics.median(ratios), 3),
        "least": round(min(ratios), 3),
        "most": round(max(ratios), 3),
        "first_milliseconds_more": round(statistics.median(delays) * 1e3, 2),
    }


def main(words: list[str]) -> None:
    if not all(map(str.isdecimal, words)):
        raise fail("a window's size is a number of KiB")
    if not HAS_KEYS:
        print("without protection keys, the time would be that of `mprotect`")
        return
    target = Target(read_recipe("openssl"), OUT / "openssl", None)
    with locked(target.work):
        target.harden(Request())
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows: list[dict[str, object]] = []
    with tempfile.TemporaryDirectory() as name:
        for window in map(int, words or WINDOWS):
            rows.append(measure(target.prefix_of("hardened"), Path(name), window))
            show(rows[-1], is_first=len(rows) == 1)
    write_table("sealing", rows)


if __name__ == "__main__":
    sys.exit(exit_status(lambda: main(sys.argv[1:])))
