"""Usage: build/venv/bin/python benchmarks/domains.py

Times `begin` and `end` against a bare WRPKRU pair, and a change for all threads against `mprotect`.
Writes out/bench/domains.csv.
"""

import os
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

from keymoat import layout
from keymoat.files import scratch
from reports import HAS_KEYS, show, write_table


def measure() -> dict[str, list[tuple[float, float]]]:
    with scratch() as folder:
        library = layout.RUNTIME_LIBRARY
        flags = ["-O2", f"-I{layout.INCLUDE}", str(library), f"-Wl,-rpath,{library.parent}"]
        source, program = Path(__file__).with_suffix(".c"), folder / "domains"
        subprocess.run([layout.CLANG, source, *flags, "-o", program], check=True)
        environment = {**os.environ, "KEYMOAT_BACKEND": "pkey"}
        output = subprocess.check_output([program], env=environment, text=True)
    samples = defaultdict(list)
    for title, ours, baseline in (line.split("\t") for line in output.splitlines()):
        samples[title].append((float(ours), float(baseline)))
    return samples


def main() -> None:
    if not HAS_KEYS:
        print("this CPU has no protection keys, so no domain is timed")
        return
    rows = []
    for title, pairs in measure().items():
        figures = {
            "nanoseconds": statistics.median(ours for ours, _ in pairs),
            "baseline_nanoseconds": statistics.median(baseline for _, baseline in pairs),
            "ratio": statistics.median(ours / baseline for ours, baseline in pairs),
        }
        rows.append({"operation": title} | {key: f"{x:.2f}" for key, x in figures.items()})
        show(rows[-1], is_first=len(rows) == 1)
    write_table("domains", rows)


if __name__ == "__main__":
    main()
