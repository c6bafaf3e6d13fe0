"""Usage: build/venv/bin/python benchmarks/analysis.py [TARGET...]

Writes out/bench/analysis.csv: the median time of each stage, and the peak memory, for each recipe
and engine, and for a generated program at two sizes. Soufflé is measured if it is on PATH. The
cases alternate, so that a slow moment of the machine hits them all.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from keymoat.analysis import stages
from keymoat.analysis.request import Request
from keymoat.support import layout
from keymoat.support.errors import exit_status
from keymoat.support.files import locked, scratch
from keymoat.targets.recipe import read_recipe
from keymoat.targets.target import Target
from reports import OUT, show, write_table

sys.path.insert(0, str(layout.ROOT / "tests"))

from support.generator import generate

ROUNDS = int(os.environ.get("BENCH_ROUNDS", "3"))
ENGINES = ["embedded", *(["souffle"] if shutil.which("souffle") else [])]

# Analyses with an engine, into a folder.
Job = Callable[[str, Path], object]


def analyze_units(units: list[stages.Unit], request: Request, engine: str, to: Path) -> None:
    stages.analyze(units, replace(request, engine=engine), to)


def analyze_source(source: Path, engine: str, to: Path) -> None:
    flags = [f"--cflags=-I'{layout.ROOT / 'tests/support'}'", f"--engine={engine}", f"-o{to}"]
    command = [layout.commands() / "keymoat", "analyze", source, *flags]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def measure(job: Job, engine: str) -> dict[str, float]:
    """Runs in a new process, whose children are the stages alone."""
    with scratch() as folder:
        job(engine, folder / "results")
        summary = json.loads((folder / "results/summary.json").read_text(encoding="utf-8"))
    peak = round(getrusage(RUSAGE_CHILDREN).ru_maxrss / 1024)
    return {"memory_operations": summary["memory_operations"], **summary["seconds"], "mib": peak}


def recipe_job(name: str) -> Job:
    target = Target(read_recipe(name), OUT / name, None)
    with locked(target.work):
        target.analyze(Request())
    units = target.units()
    return partial(analyze_units, units, target.request(Request()))


def main(names: list[str], folder: Path) -> None:
    names = names or sorted(path.stem for path in layout.RECIPES.glob("*.toml"))
    jobs = {name: recipe_job(name) for name in names}
    for groups in 50, 500:
        source = folder / f"{groups}.c"
        source.write_text(generate(1, groups), encoding="utf-8")
        jobs[f"generated, {groups} groups"] = partial(analyze_source, source)
    cases = [(name, engine) for name in jobs for engine in ENGINES]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        rounds = [
            [fresh.submit(measure, jobs[name], engine).result() for name, engine in cases]
            for _ in range(ROUNDS)
        ]
    rows = []
    for (name, engine), *runs in zip(cases, *rounds, strict=True):
        medians = {column: statistics.median(run[column] for run in runs) for column in runs[0]}
        rows.append({"case": name, "engine": engine, **medians})
        show(rows[-1], is_first=len(rows) == 1)
    write_table("analysis", rows)


if __name__ == "__main__":
    with scratch() as temporary:
        sys.exit(exit_status(lambda: main(sys.argv[1:], temporary)))
