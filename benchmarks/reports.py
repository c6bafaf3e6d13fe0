"""Where the benchmarks write, and how."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from keymoat.support import layout
from keymoat.support.files import write_whole

OUT = layout.ROOT / "out"
REPORTS = OUT / "bench"
HAS_KEYS = "ospke" in Path("/proc/cpuinfo").read_text(encoding="utf-8").split()


def show(row: Mapping[str, object], *, is_first: bool) -> None:
    if is_first:
        print(*row, sep="\t")
    print(*("" if value is None else value for value in row.values()), sep="\t", flush=True)


def write_table(name: str, rows: Sequence[Mapping[str, object]]) -> None:
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]))
    table.writeheader()
    table.writerows(rows)
    REPORTS.mkdir(parents=True, exist_ok=True)
    write_whole(REPORTS / f"{name}.csv", text.getvalue())
