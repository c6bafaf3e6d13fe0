"""Usage: make bench, or build/venv/bin/python benchmarks/overhead.py [TARGET...]

Times the plain and the hardened build of each workload in turns, and writes out/bench/overhead.csv
and overhead.svg. Without protection keys it only counts gates.
"""

import csv
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from matplotlib.figure import Figure
from subjects import Setting, Subject, ccrypt, server, workload

from keymoat import layout

OUT = layout.ROOT / "out"
SECONDS = float(os.environ.get("BENCH_SECONDS", "8"))
SAMPLE_NANOSECONDS = 4e6
LEAST_SAMPLES = 12
HAS_KEYS = "ospke" in Path("/proc/cpuinfo").read_text(encoding="utf-8").split()


@dataclass(frozen=True)
class Case:
    title: str
    target: str
    binary: str
    subject: Callable[..., AbstractContextManager[Subject]]
    arguments: tuple[str, ...] = ()
    flavour: str = "hardened"


CRYPTO = "openssl", "lib/libcrypto.so.3", workload
CASES = [
    Case("RSA-2048 sign", *CRYPTO, ("sign",)),
    Case("RSA-2048 verify", *CRYPTO, ("verify",)),
    *(Case(f"AES-128-GCM, {size} B", *CRYPTO, (f"gcm-{size}",)) for size in (8192, 1024, 16)),
    Case("nginx", "openssl", "lib/libssl.so.3", server, ("nginx",)),
    Case("Apache", "openssl", "lib/libssl.so.3", server, ("apache",)),
    Case("libsodium secretstream, 4 KiB", "libsodium", "lib/libsodium.so", workload),
    Case("libhydrogen encrypt, 4 KiB", "libhydrogen", "lib/libhydrogen.so", workload, ("encrypt",)),
    Case("libhydrogen sign", "libhydrogen", "lib/libhydrogen.so", workload, ("sign",)),
    Case("ccrypt, 64 MiB", "ccrypt", "bin/ccrypt", ccrypt),
    Case("SHA-512 crypt", "libxcrypt", "lib/libcrypt.so", workload),
    Case("Noise: RSA-2048 sign, plain twice", *CRYPTO, ("sign",), "plain"),
]


@dataclass
class Row:
    workload: str
    gates: float | None
    code_ratio: float
    plain_microseconds: float | None = None
    ratio: float | None = None
    ratio_low: float | None = None
    ratio_high: float | None = None
    plain_kib: int | None = None
    hardened_kib: int | None = None


def start(
    case: Case, flavour: str, backend: str, parent: Path
) -> tuple[Setting, AbstractContextManager[Subject]]:
    setting = Setting(OUT / case.target / flavour, Path(tempfile.mkdtemp(dir=parent)), backend)
    setting.folder.chmod(0o755)
    for name in "key.pem", "certificate.pem":
        shutil.copy(parent / name, setting.folder)
    return setting, case.subject(setting, *case.arguments)


def count_gates(case: Case, parent: Path) -> float | None:
    """Two runs of different lengths, so that the start-up cancels out. None if nothing reports."""
    counts = []
    short, long = (0, 1) if case.subject is ccrypt else (4, 20)
    for operations in short, long:
        setting, running = start(case, case.flavour, "count", parent)
        with running as subject:
            subject.sample(operations)
        counts.append(setting.gates())
    return round((counts[1] - counts[0]) / (long - short), 1) if counts[1] > counts[0] else None


def code_size(case: Case, flavour: str) -> int:
    path = OUT / case.target / flavour / case.binary
    return int(subprocess.check_output(["llvm-size-19", path], text=True).split("\n")[1].split()[0])


def measure(case: Case, parent: Path) -> Row:
    growth = code_size(case, case.flavour) / code_size(case, "plain")
    row = Row(case.title, count_gates(case, parent), round(growth, 3))
    if not HAS_KEYS:
        return row
    with (
        start(case, "plain", "pkey", parent)[1] as plain,
        start(case, case.flavour, "pkey", parent)[1] as other,
    ):
        count = 1
        other.sample(count)
        while plain.sample(count) < SAMPLE_NANOSECONDS:
            count *= 2
        pairs: list[tuple[float, float]] = []
        deadline = time.monotonic() + SECONDS
        while time.monotonic() < deadline or len(pairs) < LEAST_SAMPLES:
            first, second, third, fourth = (s.sample(count) for s in (plain, other, other, plain))
            pairs.append((first + fourth, second + third))
        row.plain_kib, row.hardened_kib = plain.peak_kib(), other.peak_kib()
    ratios, chance = [after / before for before, after in pairs], random.Random(0)
    medians = [statistics.median(chance.choices(ratios, k=len(ratios))) for _ in range(1000)]
    bounds = statistics.quantiles(medians, n=40)
    row.ratio = round(statistics.median(ratios), 3)
    row.ratio_low, row.ratio_high = round(bounds[0], 3), round(bounds[-1], 3)
    row.plain_microseconds = round(statistics.median(pair[0] for pair in pairs) / count / 2000, 2)
    return row


def draw(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(8, 1 + 0.35 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for at, row in enumerate(rows):
        if row.ratio and row.ratio_low and row.ratio_high:
            errors = [[100 * (row.ratio - row.ratio_low)], [100 * (row.ratio_high - row.ratio)]]
            axes.barh(at, 100 * (row.ratio - 1), xerr=errors, color="tab:blue")
        else:
            axes.barh(at, row.gates or 0, color="tab:blue")
    axes.set_yticks(range(len(rows)), [row.workload for row in rows])
    axes.invert_yaxis()
    axes.set_xscale("symlog", linthresh=10)
    axes.set_xlabel("Overhead, %, with its 95% interval" if HAS_KEYS else "Gates per operation")
    figure.savefig(path)


def main(targets: list[str]) -> None:
    known = list(dict.fromkeys(case.target for case in CASES))
    if unknown := set(targets) - set(known):
        sys.exit(f"error: no workload for {', '.join(unknown)}; there are {', '.join(known)}")
    for target in targets or known:
        harden = [layout.COMMANDS / "keymoat", "harden", target, "--out", OUT]
        subprocess.run(harden, stdout=subprocess.DEVNULL, check=True)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    rows = []
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        make_key = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=localhost"
        files = ["-keyout", "key.pem", "-out", "certificate.pem"]
        subprocess.run([*make_key.split(), *files], cwd=name, capture_output=True, check=True)
        for case in CASES:
            if case.target in (targets or known):
                rows.append(measure(case, Path(name)))
                print(*asdict(rows[-1]).values(), sep="\t", flush=True)
    (OUT / "bench").mkdir(exist_ok=True)
    with (OUT / "bench/overhead.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.DictWriter(file, [field.name for field in fields(Row)])
        table.writeheader()
        table.writerows(map(asdict, rows))
    draw(rows, OUT / "bench/overhead.svg")


if __name__ == "__main__":
    main(sys.argv[1:])
