"""The assembly that `-S` writes. It carries its bitcode along, so that a link can harden it."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

_MARK = b"\n# keymoat-cc links this bitcode in place of the code above, whose SHA-256 is "
_BYTES_ON_A_LINE = 64


def _checksum(code: bytes) -> bytes:
    return hashlib.sha256(code).hexdigest().encode()


def enclose(bitcode: Path, path: Path) -> None:
    code, content = path.read_bytes(), bitcode.read_bytes()
    rows = (content[at : at + _BYTES_ON_A_LINE] for at in range(0, len(content), _BYTES_ON_A_LINE))
    lines = ['\t.section .llvm.lto,"e",@progbits']
    lines += ["\t.byte " + ",".join(map(str, row)) for row in rows]
    path.write_bytes(code + _MARK + _checksum(code) + "\n".join(["", *lines, "\t.text\n"]).encode())


def without_stale_bitcode(job: Sequence[str], temporary: Path) -> list[str]:
    """An assembler's job. Assembly that has been edited is no longer what its bitcode says."""
    source = Path(job[-1])
    code, mark, rest = (source.read_bytes() if source.is_file() else b"").partition(_MARK)
    added = rest.partition(b"\t.text\n")[2]
    if not mark or (rest.startswith(_checksum(code)) and not added.strip()):
        return list(job)
    (temporary / source.name).write_bytes(code + b"\n" + added)
    return [*job[:-1], str(temporary / source.name)]
