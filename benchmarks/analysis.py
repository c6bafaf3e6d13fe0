"""Usage: build/venv/bin/python benchmarks/analysis.py [TARGET...]

Prints the median time of each stage, and the peak memory, for recipes and for a generated program
at two sizes. The cases alternate, so that a slow moment of the machine hits them all.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.generator import generate  # noqa: E402

ROUNDS = 5
STAGES = ("extract", "analyze", "instrument")


def measure(arguments: list[str], results: Path) -> dict[str, float]:
    shutil.rmtree(results / "relations", ignore_errors=True)
    command = [str(ROOT / "build/bin/keymoat"), "analyze", *arguments, "-o", str(results)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(command)}")
    summary = json.loads((results / "summary.json").read_text(encoding="utf-8"))
    size = {"memory operations": summary["memory_operations"], "MiB": usage.ru_maxrss / 1024}
    return {**summary["seconds"], **size}


def main(targets: list[str], folder: Path) -> None:
    cases = {name: ([name], ROOT / "out" / name) for name in targets}
    for groups in 50, 500:
        source = folder / f"{groups}.c"
        source.write_text(generate(1, groups), encoding="utf-8")
        arguments = [str(source), f"--cflags=-I'{ROOT / 'tests/support'}'"]
        cases[f"generated, {groups} groups"] = arguments, folder / str(groups)
    rounds = [{name: measure(*case) for name, case in cases.items()} for _ in range(ROUNDS)]
    columns = ["memory operations", *STAGES, "MiB"]
    print("case", *columns, sep="\t")
    for name in cases:
        medians = (statistics.median(each[name][column] for each in rounds) for column in columns)
        print(name, *(f"{value:g}" for value in medians), sep="\t")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1:], Path(temporary))
