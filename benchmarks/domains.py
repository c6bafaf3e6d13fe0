"""Usage: build/venv/bin/python benchmarks/domains.py

Times `begin` and `end` against a bare WRPKRU pair, and a change for all threads against `mprotect`.
Writes out/bench/domains.csv.
"""

from collections import defaultdict
from pathlib import Path

from keymoat.support import layout
from paired import output_lines, paired_row
from reports import HAS_KEYS, show, write_table


def measure() -> dict[str, list[tuple[float, float]]]:
    library = layout.RUNTIME_LIBRARY
    flags = [f"-I{layout.INCLUDE}", str(library), f"-Wl,-rpath,{library.parent}"]
    lines = output_lines(Path(__file__).with_suffix(".c"), *flags)
    samples = defaultdict(list)
    for title, ours, baseline in (line.split("\t") for line in lines):
        samples[title].append((float(ours), float(baseline)))
    return samples


def main() -> None:
    if not HAS_KEYS:
        print("this CPU has no protection keys, so no domain is timed")
        return
    rows = []
    for title, pairs in measure().items():
        rows.append(paired_row(title, *zip(*pairs, strict=True)))
        show(rows[-1], is_first=len(rows) == 1)
    write_table("domains", rows)


if __name__ == "__main__":
    main()
