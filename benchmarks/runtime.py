"""Usage: build/venv/bin/python benchmarks/runtime.py

Times a gate against a bare WRPKRU pair, and the protected heap against glibc's. Writes
out/bench/runtime.csv.
"""

import os
import statistics
import subprocess
from collections import defaultdict
from pathlib import Path

from keymoat import layout
from keymoat.files import scratch
from reports import HAS_KEYS, show, write_table

ROWS = [
    ("A gate", "gate", "pair"),
    ("A nested gate", "nested", "pair"),
    ("The bare pair again, for the noise", "pair_again", "pair"),
    ("A protected `malloc` and `free`, inside a gate", "protected", "glibc"),
]


def measure() -> dict[str, list[float]]:
    with scratch() as folder:
        sources = [Path(__file__).with_suffix(".c"), layout.RUNTIME_OBJECT]
        flags = ["-O2", f"-I{layout.INCLUDE.parent}", "-Wl,-z,now", "-o", str(folder / "runtime")]
        subprocess.run([layout.CLANG, *sources, *flags], check=True)
        environment = {**os.environ, "KEYMOAT_BACKEND": "pkey"}
        output = subprocess.check_output([folder / "runtime"], env=environment, text=True)
    samples = defaultdict(list)
    for name, nanoseconds in map(str.split, output.splitlines()):
        samples[name].append(float(nanoseconds))
    return samples


def main() -> None:
    if not HAS_KEYS:
        print("this CPU has no protection keys, so no gate is timed")
        return
    samples, rows = measure(), []
    for title, name, baseline in ROWS:
        ours, theirs = samples[name], samples[baseline]
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        fastest = statistics.quantiles(ours, n=20)[0] / statistics.quantiles(theirs, n=20)[0]
        figures = {
            "nanoseconds": statistics.median(ours),
            "baseline_nanoseconds": statistics.median(theirs),
            "ratio": statistics.median(ratios),
            "fastest_twentieth_ratio": fastest,
        }
        rows.append({"operation": title} | {key: f"{x:.2f}" for key, x in figures.items()})
        show(rows[-1], is_first=len(rows) == 1)
    write_table("runtime", rows)


if __name__ == "__main__":
    main()
