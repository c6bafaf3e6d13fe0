"""Usage: build/venv/bin/python benchmarks/runtime.py

Times a gate against a bare WRPKRU pair, and the protected heap against glibc's. Writes
out/bench/runtime.csv.
"""

import statistics
from collections import defaultdict
from pathlib import Path

from keymoat import layout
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
    lines = output_lines(Path(__file__).with_suffix(".c"), *flags)
    samples = defaultdict(list)
    for name, nanoseconds in map(str.split, lines):
        samples[name].append(float(nanoseconds))
    return samples


def main() -> None:
    if not HAS_KEYS:
        print("this CPU has no protection keys, so no gate is timed")
        return
    samples, rows = measure(), []
    for title, name, baseline in ROWS:
        ours, theirs = samples[name], samples[baseline]
        fastest = statistics.quantiles(ours, n=20)[0] / statistics.quantiles(theirs, n=20)[0]
        rows.append(paired_row(title, ours, theirs, fastest_twentieth_ratio=fastest))
        show(rows[-1], is_first=len(rows) == 1)
    write_table("runtime", rows)


if __name__ == "__main__":
    main()
