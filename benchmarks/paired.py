"""Small C programs that time an operation and its baseline in turns."""

import os
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

from keymoat.support import layout
from keymoat.support.files import scratch
from reports import HAS_KEYS


def output_lines(source: Path, *flags: str) -> list[str]:
    with scratch() as folder:
        program = folder / source.stem
        subprocess.run([layout.CLANG, "-O2", source, *flags, "-o", program], check=True)
        environment = {**os.environ, "KEYMOAT_BACKEND": "pkey" if HAS_KEYS else "mprotect"}
        return subprocess.check_output([program], env=environment, text=True).splitlines()


def paired_row(
    title: str, ours: Sequence[float], baseline: Sequence[float], **more: float
) -> dict[str, str]:
    figures = {
        "nanoseconds": statistics.median(ours),
        "baseline_nanoseconds": statistics.median(baseline),
        "ratio": statistics.median(a / b for a, b in zip(ours, baseline, strict=True)),
    }
    return {"operation": title} | {key: f"{x:.2f}" for key, x in (figures | more).items()}
