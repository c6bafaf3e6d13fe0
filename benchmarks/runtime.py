"""Usage: build/venv/bin/python benchmarks/runtime.py

Times a gate against a bare WRPKRU pair, and the protected heap against glibc's. Writes
out/bench/runtime.csv. Without protection keys, only the heap is timed.
"""

import statistics
from collections import defaultdict
from pathlib import Path

from keymoat.support import layout
from paired import output_lines, paired_row
from reports import HAS_KEYS, show, write_table

ROWS = [
    ("A gate", "gate", "pair"),
    ("A nested gate", "nested", "pair"),
    ("The bare pair again, for the noise", "pair_again", "pair"),
    ("A protected `malloc` and `free`, inside a gate", "protected", "glibc"),
]


def measure() -> dict[str, list[float]]:
    flags = [str(layout.RUNTIME_OBJECT), f"-I{layout.INCLUDE.parent}", "-Wl,-z,now"]
    flags += ["-D_GNU_SOURCE"]
    flags += [] if HAS_KEYS else ["-DWITHOUT_KEYS"]
    lines = output_lines(Path(__file__).with_suffix(".c"), *flags)
    samples = defaultdict(list)
    for name, nanoseconds in map(str.split, lines):
        samples[name].append(float(nanoseconds))
    return samples


def main() -> None:
    samples, rows = measure(), []
    for title, name, baseline in (row for row in ROWS if row[1] in samples):
        ours, theirs = samples[name], samples[baseline]
        fastest = statistics.quantiles(ours, n=20)[0] / statistics.quantiles(theirs, n=20)[0]
        rows.append(paired_row(title, ours, theirs, fastest_twentieth_ratio=fastest))
        show(rows[-1], is_first=len(rows) == 1)
    write_table("runtime", rows)


if __name__ == "__main__":
    main()
