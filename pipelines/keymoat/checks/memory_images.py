"""`keymoat verify --image`: searches a RAM image or a core file for secrets that the user knows."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ..support.errors import fail
from ..support.terminal import count_of
from ..tracing.processes import PAGE
from .findings import Findings
from .places import Place
from .ranges import joined
from .secrets import Search, Secret

_PART = 4096 * PAGE
# Nothing would be found in these, which is no pass.
_PACKED = {
    b"\x1f\x8b\x08": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
    b"BZh91AY": "bzip2",
    b"PK\x03\x04": "zip",
    b"KDUMP   ": "kdump",
    b"makedumpfile": "makedumpfile",
}


def verify_image(path: Path, secrets: Sequence[Secret]) -> Findings:
    """It gives offsets in the file. Each part starts with the last page of the one before."""
    search, size, last_page = Search(secrets), 0, b""
    copies: dict[str, list[range]] = defaultdict(list)
    with path.open("rb") as file:
        while part := file.read(_PART):
            for start, tool in _PACKED.items() if not size else ():
                if part.startswith(start):
                    raise fail(f"this image is compressed ({tool}); unpack it first", path)
            for run, what in search.copies_in(last_page + part, size - len(last_page)).items():
                copies[what].append(run)
            size, last_page = size + len(part), part[-PAGE:]
    if not size:
        raise fail("this image is empty", path)
    findings = Findings()
    found = {run: what for what, runs in copies.items() for run in joined(runs)}
    findings.add_copies("these offsets", Place(path.name, "mapping", "image"), found)
    findings.scope = f"an image of {count_of(size, 'byte')}"
    return findings
