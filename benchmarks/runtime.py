"""Times a gate against a bare WRPKRU pair, and the protected heap against glibc's."""

import os
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from keymoat import layout
from keymoat.files import scratch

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
    if "ospke" not in Path("/proc/cpuinfo").read_text(encoding="utf-8").split():
        sys.exit("this CPU has no protection keys, so there is nothing to time")
    samples = measure()
    print("| Operation | ns | Baseline, ns | Median ratio | Ratio of the fastest twentieths |")
    print("|---|---|---|---|---|")
    for title, name, baseline in ROWS:
        ours, theirs = samples[name], samples[baseline]
        middle = statistics.median(a / b for a, b in zip(ours, theirs, strict=True))
        fastest = statistics.quantiles(ours, n=20)[0] / statistics.quantiles(theirs, n=20)[0]
        times = f"{statistics.median(ours):.1f} | {statistics.median(theirs):.1f}"
        print(f"| {title} | {times} | {middle:.2f} | {fastest:.2f} |")


if __name__ == "__main__":
    main()
