"""Usage: build/venv/bin/python benchmarks/costs.py

Times a small compilation against Clang's, and AES-GCM on the mprotect back end against the plain
build, each pair in turns. Writes out/bench/costs.csv. OpenSSL must be hardened already.
"""

import os
import subprocess
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from keymoat.support import layout
from paired import paired_row
from reports import OUT, show, write_table

SMALL_FILE = layout.ROOT / "examples/seal/src/cipher.c"
BLOCK = 8192


def compilation(compiler: str | Path, level: str) -> float:
    """Nanoseconds of processor time."""
    before = sum(getrusage(RUSAGE_CHILDREN)[:2])
    subprocess.run([compiler, level, "-c", SMALL_FILE, "-o", os.devnull], check=True)
    return (sum(getrusage(RUSAGE_CHILDREN)[:2]) - before) * 1e9


def encryption(flavour: str) -> float:
    """Nanoseconds for one block."""
    prefix = OUT / "openssl" / flavour
    settings = {"LD_LIBRARY_PATH": str(prefix / "lib"), "KEYMOAT_BACKEND": "mprotect"}
    options = ["-mr", "-seconds", "1", "-bytes", str(BLOCK), "-evp", "aes-128-gcm"]
    command = [prefix / "bin/openssl", "speed", *options]
    said = subprocess.check_output(command, env=settings, stderr=subprocess.DEVNULL, text=True)
    return BLOCK * 1e9 / float(said.rpartition(":")[2])


def in_turns(title: str, pair: Sequence[Callable[[], float]], rounds: int) -> dict[str, str]:
    ours, baseline = zip(*([each() for each in pair] for _ in range(rounds)), strict=True)
    return paired_row(title, ours, baseline)


def main() -> None:
    compilers = layout.commands() / "keymoat-cc", layout.CLANG
    rows = [
        in_turns(f"Compiling at {level}", [partial(compilation, c, level) for c in compilers], 101)
        for level in ("-O0", "-O2")
    ]
    builds = [partial(encryption, flavour) for flavour in ("hardened", "plain")]
    rows.append(in_turns("AES-128-GCM, 8192 B, under mprotect", builds, 5))
    for number, row in enumerate(rows):
        show(row, is_first=number == 0)
    write_table("costs", rows)


if __name__ == "__main__":
    main()
