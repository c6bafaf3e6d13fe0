"""Usage: build/venv/bin/python benchmarks/overhead.py [WORD...]

Times the builds of each workload in turns, and writes out/bench/overhead.csv and overhead.svg.
Words choose the workloads that have one in their title or target. Without protection keys, the
hardened build is not timed.
"""

import os
import random
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure

from cases import CASES, LAUNCHES, Case
from keymoat.analysis.request import Request
from keymoat.support.errors import exit_status, fail
from keymoat.support.files import locked
from keymoat.targets.recipe import read_recipe
from keymoat.targets.target import Target
from reports import HAS_KEYS, OUT, REPORTS, show, write_table
from subjects import Subject, code_size, command, set_up
from ungated import build_ungated

SECONDS = float(os.environ.get("BENCH_SECONDS", "12"))
SAMPLE_NANOSECONDS = 2e6
LONG_NANOSECONDS = 1e8
LEAST_ROUNDS = 2
BUILDS = {"plain": "plain", "plain again": "plain", "ungated": "ungated", "hardened": "hardened"}
TIMED = [build for build in BUILDS if HAS_KEYS or build != "hardened"]

Round = dict[str, float]


@dataclass
class Row:
    workload: str
    build: str
    code_ratio: float
    gates: float | None = None
    microseconds: float | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    peak_kib: int | None = None


def in_turns(subjects: dict[str, Subject], count: int) -> Round:
    return {build: subject.sample(count) / count for build, subject in subjects.items()}


def at_once(subjects: dict[str, Subject], count: int) -> Round:
    """Long operations share the one core, where the scheduler gives them short turns."""
    with ThreadPoolExecutor(len(subjects)) as pool:
        times = pool.map(lambda subject: subject.sample(count) / count, subjects.values())
        return dict(zip(subjects, times, strict=True))


def launch(case: Case, parent: Path, chance: random.Random) -> tuple[list[Round], dict[str, int]]:
    """Starts all builds afresh. Returns rounds of nanoseconds per operation, and peak memory."""
    with ExitStack() as running:
        subjects = {}
        for build in chance.sample(TIMED, len(TIMED)):
            prefix = OUT / case.target / BUILDS[build]
            setting = running.enter_context(set_up(parent, prefix, "pkey"))
            subjects[build] = running.enter_context(case.subject(setting, *case.arguments))
        count = subjects["plain"].least_count
        while (took := subjects["plain"].sample(count)) < SAMPLE_NANOSECONDS:
            count *= 2
        is_long = case.subject is command and took > LONG_NANOSECONDS
        for subject in subjects.values():
            subject.warm_up(count)
        rounds: list[Round] = []
        deadline = time.monotonic() + SECONDS / LAUNCHES
        while time.monotonic() < deadline or len(rounds) < LEAST_ROUNDS:
            shuffled = {build: subjects[build] for build in chance.sample(TIMED, len(TIMED))}
            rounds.append((at_once if is_long else in_turns)(shuffled, count))
        return rounds, {build: subject.peak_kib() for build, subject in subjects.items()}


def measure(case: Case, parent: Path) -> list[Row]:
    sizes = {build: code_size(OUT / case.target / BUILDS[build] / case.binary) for build in BUILDS}
    rows = {
        build: Row(case.title, build, round(sizes[build] / sizes["plain"], 3)) for build in sizes
    }
    rows["hardened"].gates = case.gates(OUT, parent)
    chance = random.Random(0)
    results = [launch(case, parent, chance) for _ in range(case.launches)]
    launches, peaks = zip(*results, strict=True)
    for build in TIMED:
        row = rows[build]
        ratios = [statistics.median(each[build] / each["plain"] for each in r) for r in launches]
        medians = [statistics.median(chance.choices(ratios, k=len(ratios))) for _ in range(2000)]
        low, *_, high = statistics.quantiles(medians, n=40)
        row.ratio_low, row.ratio_high = round(low, 4), round(high, 4)
        row.ratio = round(statistics.median(ratios), 4)
        times = (each[build] for rounds in launches for each in rounds)
        row.microseconds = round(statistics.median(times) / 1000, 3)
        row.peak_kib = max(peak[build] for peak in peaks)
    return list(rows.values())


def draw(rows: list[Row], path: Path) -> None:
    titles = list(dict.fromkeys(row.workload for row in rows))
    figure = Figure(figsize=(9, 1.2 + 0.45 * len(titles)), layout="constrained")
    times, gates = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    for place, build in enumerate(TIMED[1:], -1):
        own = [row for row in rows if row.build == build]
        middle, low, high = (
            [100 * (getattr(row, name) - 1) for row in own]
            for name in ("ratio", "ratio_low", "ratio_high")
        )
        heights = [at + place / 4 for at in range(len(own))]
        times.barh(heights, middle, height=0.25, label=build)
        times.hlines(heights, low, high, color="black", linewidth=1)
    gates.barh(titles, [row.gates or 0 for row in rows if row.build == "hardened"], color="grey")
    times.invert_yaxis()
    times.set_xscale("symlog", linthresh=10, linscale=2)
    times.xaxis.set_major_formatter("{x:g}")
    times.set_xlabel("Overhead, %, with its 95% interval")
    gates.set_xscale("symlog", linthresh=1)
    gates.set_xlabel("Gates per operation")
    figure.legend(loc="outside upper center", ncols=len(TIMED))
    figure.savefig(path)


def main(words: list[str]) -> None:
    cases = [c for c in CASES if not words or any(w in f"{c.target} {c.title}" for w in words)]
    if not cases:
        raise fail(f"no such workload; there are {'; '.join(case.title for case in CASES)}")
    for name in dict.fromkeys(case.target for case in cases):
        target = Target(read_recipe(name), OUT / name, None)
        with locked(target.work):
            target.harden(Request())
            build_ungated(target)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as name:
        for row in (row for case in cases for row in measure(case, Path(name))):
            show(asdict(row), is_first=not rows)
            rows.append(row)
    write_table("overhead", list(map(asdict, rows)))
    draw(rows, REPORTS / "overhead.svg")


if __name__ == "__main__":
    sys.exit(exit_status(lambda: main(sys.argv[1:])))
