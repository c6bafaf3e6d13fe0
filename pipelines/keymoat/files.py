"""Small things about files that several stages need."""

import fcntl
import hashlib
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def digest(*parts: str | Path) -> str:
    """A hash of strings, and of the content of files and trees."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, str):
            content = part.encode(errors="surrogateescape")
        elif part.is_dir():
            names = sorted(path for path in part.rglob("*") if path.is_file())
            pairs = (digest(str(path.relative_to(part)), path) for path in names)
            content = "".join(pairs).encode()
        else:
            content = part.read_bytes()
        total.update(hashlib.sha256(content).digest())
    return total.hexdigest()


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch(inside: Path | None = None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".keymoat-", dir=inside) as name:
        yield Path(name).absolute()


def write_whole(path: Path, text: str) -> None:
    with scratch(path.absolute().parent) as temporary:
        (temporary / "draft").write_text(text, encoding="utf-8")
        (temporary / "draft").rename(path)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Waits until no other keymoat works in `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
